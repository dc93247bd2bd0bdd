package promql

import (
	"errors"

	"github.com/prometheus/prometheus/util/annotations"
)

// A placeable is one of Prometheus's annotations, which says where in the query it belongs once it is given the query.
type placeable interface {
	error
	SetQuery(string)
}

// A toldNote is a warning or an info from another node, and acts as the original would.
type toldNote struct { //nolint:errname // it is an error only in order to be an annotation
	bare, placed      string
	isInfo, isWarning bool
	isPlaced          bool
}

func (n *toldNote) Error() string {
	if n.isPlaced {
		return n.placed
	}
	return n.bare
}

func (n *toldNote) Unwrap() error {
	switch {
	case n.isInfo:
		return annotations.PromQLInfo
	case n.isWarning:
		return annotations.PromQLWarning
	}
	return nil
}

func (n *toldNote) SetQuery(query string) { n.isPlaced = query != "" }
func (n *toldNote) Merge(error) error     { return n }

// notes carries the annotations on a query, and spoils those that it writes.
func (w *wire) notes(notes *annotations.Annotations, query string) {
	var told []toldNote
	for bare, note := range *notes {
		if p, ok := errors.AsType[placeable](note); ok {
			p.SetQuery(query)
		}
		told = append(told, toldNote{bare: bare, placed: note.Error(), isInfo: errors.Is(note, annotations.PromQLInfo), isWarning: errors.Is(note, annotations.PromQLWarning)})
	}
	list(w, &told, func(n *toldNote) {
		w.text(&n.bare)
		w.text(&n.placed)
		w.flag(&n.isInfo)
		if w.flag(&n.isWarning); w.reading {
			notes.Add(n)
		}
	})
}
