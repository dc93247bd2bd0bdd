package export

import (
	"errors"
	"io"
	"os"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/internal/client"
)

// errNoMore is the proper end of an answer, unlike io.EOF.
var errNoMore = errors.New("no more series")

// A readFunc returns the next piece of an answer, which is sorted by labels. A
// series may have several pieces. A piece is valid until the next call.
type readFunc[Piece any] func() (labels.Labels, Piece, error)

// A union merges the answers for several selectors, so that each series comes once and in order.
type union[Piece any] struct {
	path    string
	answers []*answer[Piece]
}

type answer[Piece any] struct {
	body   io.ReadCloser
	read   readFunc[Piece]
	labels labels.Labels
	piece  Piece
	ended  bool
}

func openUnion[Piece any](path string, selectors []selector, ask func(selector) (io.ReadCloser, error), decode func(io.Reader) readFunc[Piece]) (*union[Piece], error) {
	u := &union[Piece]{path: path}
	for _, s := range selectors {
		body, err := ask(s)
		// The server streams only a few answers at once, and drops one that waits its turn for long.
		if err == nil && len(selectors) > 1 {
			body, err = spool(path, body)
		}
		if err == nil {
			a := &answer[Piece]{body: body, read: decode(body)}
			u.answers = append(u.answers, a)
			err = u.advance(a)
		}
		if err != nil {
			u.close()
			return nil, err
		}
	}
	return u, nil
}

// spool moves an answer to a file that vanishes once it is closed.
func spool(path string, body io.ReadCloser) (io.ReadCloser, error) {
	defer body.Close()
	file, err := os.CreateTemp("", "rollcall-export-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // at worst, the file stays in the temporary folder
	if _, err = io.Copy(file, body); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, client.Unreadable(path, err)
	}
	return file, nil
}

func (u *union[Piece]) advance(a *answer[Piece]) (err error) {
	a.labels, a.piece, err = a.read()
	if a.ended = err != nil; err == nil || errors.Is(err, errNoMore) {
		return nil
	}
	return client.Unreadable(u.path, err)
}

func (u *union[Piece]) close() {
	for _, a := range u.answers {
		a.body.Close()
	}
}

// next returns the labels of the first series that has not been taken.
func (u *union[Piece]) next() (least labels.Labels, ok bool) {
	for _, a := range u.answers {
		if !a.ended && (!ok || labels.Compare(a.labels, least) < 0) {
			least, ok = a.labels, true
		}
	}
	return least, ok
}

// take passes the pieces of a series, if it is next, from the first answer that has it.
func (u *union[Piece]) take(ls labels.Labels, do func(Piece) error) error {
	for _, a := range u.answers {
		taken := false
		for !a.ended && labels.Equal(a.labels, ls) {
			if err := do(a.piece); err != nil {
				return err
			}
			if err := u.advance(a); err != nil {
				return err
			}
			taken = true
		}
		if taken {
			do = func(Piece) error { return nil }
		}
	}
	return nil
}

// eachSeries passes the labels of the series in any of some unions, given their
// next methods. visit must take the series from them all.
func eachSeries(visit func(labels.Labels) error, nexts ...func() (labels.Labels, bool)) error {
	for {
		least, found := labels.EmptyLabels(), false
		for _, next := range nexts {
			if ls, ok := next(); ok && (!found || labels.Compare(ls, least) < 0) {
				least, found = ls, true
			}
		}
		if !found {
			return nil
		}
		if err := visit(least); err != nil {
			return err
		}
	}
}
