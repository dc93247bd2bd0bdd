// Command generate writes the dashboards in the folder above it:
//
//	go run -C grafana/generate .
//
// Each dashboard is a list of rows in a file of its own, and sdk.go spells those for
// grafana-foundation-sdk. This is a module of its own, so that the SDK stays out of the product's.
package main

import (
	"bytes"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
)

const folder = "../dashboards"

var boards = []board{visitors, hosts, health}

func main() {
	for _, b := range boards {
		text, err := b.render()
		if err == nil {
			err = os.WriteFile(b.path(), text, 0o644)
		}
		if err != nil {
			log.Fatalf("%s: %v", b.name, err)
		}
	}
}

func (b board) path() string { return filepath.Join(folder, b.name+".json") }

func (b board) render() ([]byte, error) {
	model, err := b.builder().Build()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	err = encoder.Encode(model)
	return text.Bytes(), err
}
