package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/backup"
	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/dial"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// s3Flags are the flags of the commands that use a repository of backups.
type s3Flags struct {
	Endpoint string `name:"s3-endpoint" env:"ROLLCALL_S3_ENDPOINT" placeholder:"URL" help:"Address of an S3 server other than Amazon's. By default, AWS_ENDPOINT_URL."`
}

func (f s3Flags) open(location string) (*backup.Repository, error) {
	r, err := backup.Open(location, f.Endpoint)
	if err == nil && isTerminal(os.Stderr) {
		r.Bar.Out = os.Stderr
	}
	return r, err
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

type backupCommand struct {
	Destination string      `arg:"" help:"A folder, or s3://bucket/prefix."`
	Keep        *int        `placeholder:"N" help:"Afterwards, remove all backups but the newest N."`
	Check       bool        `help:"First read the destination's files, and copy again those that are damaged."`
	List        bool        `xor:"job" help:"Only list the backups."`
	PruneOnly   bool        `xor:"job" help:"Only apply --keep."`
	S3          s3Flags     `embed:""`
	Server      serverFlags `embed:""`
}

func (c *backupCommand) Run() error {
	switch {
	case c.Keep != nil && *c.Keep < 1:
		return errors.New("--keep must be at least 1")
	case c.Keep == nil && c.PruneOnly:
		return errors.New("--prune-only needs --keep")
	}
	r, err := c.S3.open(c.Destination)
	if err != nil {
		return err
	}
	ctx, stop := stopContext()
	defer stop()
	if c.List {
		return c.list(ctx, r)
	}
	if !c.PruneOnly {
		if err := c.take(ctx, r); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	if c.Keep == nil {
		return nil
	}
	removed, freed, err := r.Prune(ctx, *c.Keep)
	if err == nil {
		fmt.Printf("Removed %d older backups, and freed %s.\n", removed, sizeText(freed))
	}
	return err
}

func (c *backupCommand) take(ctx context.Context, r *backup.Repository) error {
	conn, err := dial.Server(client.Client(c.Server))
	if err != nil {
		return err
	}
	defer conn.Close()
	if c.Check {
		damaged, err := r.Scrub(ctx)
		if err != nil {
			return err
		}
		if damaged > 0 {
			fmt.Fprintf(os.Stderr, "warning: %d files in %s were damaged, and are copied again if the server still has them; --list shows the backups that lack any\n", damaged, c.Destination)
		}
	}
	b, copied, err := r.Take(ctx, backup.FromServer(rollcallv1.NewBackupServiceClient(conn)))
	if err != nil {
		return err
	}
	for _, gap := range b.Gaps {
		fmt.Fprintln(os.Stderr, "warning: the server has lost data, and so has this backup; --keep spares the backups from before:", safetext.Lines(gap))
	}
	fmt.Printf("Made the backup %s of %s. Copied %d of its %d files, %s.\n", b.ID, sizeText(b.Files.Size()), len(copied), len(b.Files), sizeText(copied.Size()))
	return nil
}

func (c *backupCommand) list(ctx context.Context, r *backup.Repository) error {
	backups, unreadable := r.Backups(ctx)
	if len(backups) == 0 {
		return cmp.Or(unreadable, r.ErrEmpty())
	}
	lacks, err := r.Lacks(ctx, backups...)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "backup\tsize\tsketch key\tfiles")
	for i, b := range backups {
		files := fmt.Sprint(len(b.Files))
		if lacks[i] > 0 {
			files += fmt.Sprintf(", %d missing", lacks[i])
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", b.ID, sizeText(b.Files.Size()), safetext.Word(b.KeyID), files)
	}
	return errors.Join(table.Flush(), unreadable)
}

type restoreCommand struct {
	Source string  `arg:"" help:"A folder, or s3://bucket/prefix."`
	Data   string  `default:"./data" placeholder:"DIR" help:"The data folder to make. It must be new or empty."`
	Backup string  `placeholder:"ID" help:"The backup, or the start of its ID, such as a date. By default, the newest."`
	S3     s3Flags `embed:""`
}

func (c *restoreCommand) Run() error {
	r, err := c.S3.open(c.Source)
	if err != nil {
		return err
	}
	ctx, stop := stopContext()
	defer stop()
	b, err := r.Find(ctx, c.Backup)
	if err != nil {
		return err
	}
	folder, err := vfs.Dir(c.Data)
	if err != nil {
		return err
	}
	if err := r.Restore(ctx, b, folder); err != nil {
		return fmt.Errorf("restore %s into %s: %w", b.ID, c.Data, err)
	}
	fmt.Printf("Restored the backup %s of %s into %s.\n", b.ID, sizeText(b.Files.Size()), c.Data)
	return nil
}
