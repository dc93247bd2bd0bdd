package grafana

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
)

type variable struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Query is a string, or in dashboards that Grafana has saved, an object.
	Query    json.RawMessage `json:"query"`
	AllValue string          `json:"allValue"`
}

var labelValuesCall = regexp.MustCompile(`^label_values\((.+),\s*(\w+)\)$`)

// Open returns the view with the values that variables have when the dashboard is opened: a text
// box's default, and of what the server lists for a query, all or else the first.
func (d Dashboard) Open(ctx context.Context, server *promapi.Client, view View) (View, error) {
	view.Variables = map[string]string{}
	for _, v := range d.Templating.List {
		var value string
		err := json.Unmarshal(v.Query, &value)
		if err == nil && v.Type == "query" {
			value, err = view.firstValue(ctx, server, value)
		}
		if err != nil {
			return View{}, fmt.Errorf("variable %s: %w", v.Name, err)
		}
		view.Variables[v.Name] = cmp.Or(v.AllValue, value)
	}
	return view, nil
}

func (v View) firstValue(ctx context.Context, server *promapi.Client, query string) (string, error) {
	query, err := v.fillIn(query, 0)
	call := labelValuesCall.FindStringSubmatch(query)
	if err != nil || call == nil {
		return "", cmp.Or(err, errors.New("only label_values(selector, label) is understood"))
	}
	answer, err := server.Ask(ctx, promapi.LabelValues(call[2], v.From, v.To, call[1]))
	if err != nil || answer.Empty() || len(answer.Warnings) > 0 {
		return "", cmp.Or(err, fmt.Errorf("%s gives %v", query, answer))
	}
	return answer.Strings[0], nil
}
