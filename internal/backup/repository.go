package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/progress"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	filesFolder   = "files"
	backupsFolder = "backups"
	pendingFolder = "pending"

	listSuffix   = ".json"
	maxListBytes = 64 << 20
	// IDs sort as their times do.
	idLayout = "2006-01-02T150405.000Z"
)

// A Repository is a place that holds backups. It is for one goroutine.
type Repository struct {
	store    store
	location string
	// Bar shows how far a backup or a restore has come.
	Bar progress.Bar
}

// Open takes a folder, or s3://bucket/prefix and an optional endpoint. It touches neither yet.
func Open(location, s3Endpoint string) (*Repository, error) {
	scheme, _, isURL := strings.Cut(location, "://")
	switch {
	case location == "":
		return nil, errors.New("name a folder, or s3://bucket/prefix")
	case !isURL:
		return &Repository{store: dirStore(location), location: location}, nil
	case scheme != "s3":
		return nil, fmt.Errorf("backups are kept in a folder or at s3://bucket/prefix, not at %s://", scheme)
	}
	s3, err := bucket.Open(location, s3Endpoint)
	return &Repository{store: bucketStore{s3}, location: location}, err
}

// A Backup is a consistent set of a store's files.
type Backup struct {
	ID string `json:"id"`
	// KeyID names the sketch key, which tells one store's backups from another's.
	KeyID string `json:"keyId"`
	// Gaps are the periods in which the store had lost data to damage.
	Gaps  []string `json:"gaps,omitempty"`
	Files Files    `json:"files"`
}

func (b *Backup) validate() error {
	for _, f := range b.Files {
		if !isDigest(f.Digest) || f.Size < 0 {
			return fmt.Errorf("the file %.64q has no valid digest and size", f.Name)
		}
	}
	return nil
}

// A sealedList is how a backup's list is stored.
type sealedList struct {
	Digest string          `json:"xxh3"`
	Backup json.RawMessage `json:"backup"`
}

func (r *Repository) writeList(ctx context.Context, folder string, b *Backup) error {
	text, err := json.Marshal(b)
	if err == nil {
		text, err = json.Marshal(sealedList{tsdb.Digest(text), text})
	}
	if err != nil {
		return err
	}
	return r.store.put(ctx, folder, b.ID+listSuffix, bytes.NewReader(append(text, '\n')), int64(len(text)+1))
}

func (r *Repository) readList(ctx context.Context, folder, id string) (*Backup, error) {
	content, err := r.store.get(ctx, folder, id+listSuffix)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	text, err := io.ReadAll(io.LimitReader(content, maxListBytes))
	if err != nil {
		return nil, err
	}
	var sealed sealedList
	var b Backup
	if json.Unmarshal(text, &sealed) != nil || tsdb.Digest(sealed.Backup) != sealed.Digest || json.Unmarshal(sealed.Backup, &b) != nil {
		err = errDamaged
	} else {
		b.ID, err = id, b.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("the list %s/%s%s is damaged: %w", folder, id, listSuffix, err)
	}
	return &b, nil
}

func timeOf(id string) (time.Time, bool) {
	t, err := time.Parse(idLayout, id)
	return t, err == nil
}

// ids returns those of a folder's lists, oldest first.
func (r *Repository) ids(ctx context.Context, folder string) ([]string, error) {
	names, err := r.store.list(ctx, folder)
	var ids []string
	for name := range names {
		id, isList := strings.CutSuffix(name, listSuffix)
		if _, ok := timeOf(id); ok && isList {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// lists returns those of a folder that can be read, oldest first, and an error for the others.
func (r *Repository) lists(ctx context.Context, folder string) ([]*Backup, error) {
	ids, err := r.ids(ctx, folder)
	var all []*Backup
	for _, id := range ids {
		if b, readErr := r.readList(ctx, folder, id); readErr == nil {
			all = append(all, b)
		} else if !errors.Is(readErr, fs.ErrNotExist) { // which has just been pruned, or finished
			err = errors.Join(err, readErr)
		}
	}
	return all, err
}

// Backups returns the backups, oldest first. If some cannot be read, it returns the others too.
func (r *Repository) Backups(ctx context.Context) ([]*Backup, error) {
	return r.lists(ctx, backupsFolder)
}

// files returns the sizes of the stored files, by digest.
func (r *Repository) files(ctx context.Context) (map[string]int64, error) {
	sizes, err := r.store.list(ctx, filesFolder)
	for name := range sizes {
		if !isDigest(name) {
			delete(sizes, name)
		}
	}
	return sizes, err
}

// meter returns a function that moves the bar on by some bytes.
func (r *Repository) meter(doing string, total int64) func(int) {
	var done int64
	caption := doing + " " + humanize.IBytes(uint64(total))
	return func(n int) {
		done += int64(n)
		r.Bar.Show(done, total, caption)
	}
}

// read copies a stored file, and fails if it is damaged.
func (r *Repository) read(ctx context.Context, f File, onRead func(int), to io.Writer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	content, err := r.store.get(ctx, filesFolder, f.Digest)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(to, f.check(content, onRead))
	return err
}
