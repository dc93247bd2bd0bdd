package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/alecthomas/units"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

type verifyCommand struct {
	Data   string `default:"./data" help:"The data folder. No server may be using it."`
	Folder string `arg:"" optional:"" help:"The same as --data."`
}

func (c *verifyCommand) Run() error {
	ctx, stop := stopContext()
	defer stop()
	path := cmp.Or(c.Folder, c.Data)
	// Opening a folder would make it.
	if _, err := os.Stat(path); err != nil {
		return err
	}
	folder, err := vfs.Dir(path)
	if err != nil {
		return err
	}
	verdict, err := tsdb.Verify(ctx, folder, tsdb.Options{})
	if err != nil {
		return fmt.Errorf("verify %s: %w", path, err)
	}
	return printVerdict(os.Stdout, verdict)
}

// printVerdict returns an error if data is missing.
func printVerdict(out io.Writer, v tsdb.Verdict) error {
	fmt.Fprintf(out, "Read %d blocks, %s.\n", v.Blocks, units.Base2Bytes(v.Bytes).Round(2))
	for _, mended := range v.Mended {
		fmt.Fprintln(out, "Mended:", mended)
	}
	losses := 0
	for _, d := range v.Damage {
		cause := safetext.Lines(d.Cause)
		if d.Lost.Empty() {
			fmt.Fprintf(out, "Mended, with no sample lost (%s): %s\n", d.Note(), cause)
			continue
		}
		losses++
		fmt.Fprintf(out, "Data is missing between %s and %s (%s): %s\n", downsample.FormatSecond(d.Lost.Lo+1), downsample.FormatSecond(d.Lost.Hi), d.Note(), cause)
	}
	if losses > 0 {
		return errors.New("data is missing: restore a backup or import it again, or remove the notes named above to accept the loss")
	}
	_, err := fmt.Fprintln(out, "The data is whole.")
	return err
}
