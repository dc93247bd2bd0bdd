package folder

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/internal/pause"
)

const (
	// A seal or a merge removes several files, which should take one write of the directory.
	tidyDelay   = 100 * time.Millisecond
	tidyBackoff = 5 * time.Second
)

func (f *Folder) tidySoon() {
	select {
	case f.wakeTidier <- struct{}{}:
	default:
	}
}

// keepTidy gives back the space of what has been removed. With nothing to do, it makes no request.
func (f *Folder) keepTidy() {
	var swept bool
	trimmed := uint64(1) // Nothing lies before the first message.
	tidy := func() error {
		if !swept {
			if err := f.findLeftovers(); err != nil {
				return err
			}
			swept = true
		}
		if err := f.save(); err != nil {
			return err
		}
		first, garbage := f.unneeded()
		if first > trimmed {
			if err := f.stream.trim(f.ctx, first); err != nil {
				return err
			}
			trimmed = first
		}
		return f.delete(garbage)
	}
	for delay := tidyDelay; pause.For(f.ctx, delay); {
		select {
		case <-f.wakeTidier:
		default:
		}
		if err := tidy(); err != nil && f.Err() == nil {
			f.opts.Logger.Warn("cannot give back the space of removed files yet", "err", err)
			delay = min(2*delay, tidyBackoff)
			continue
		}
		delay = tidyDelay
		select {
		case <-f.wakeTidier:
		case <-f.ctx.Done():
		}
	}
}

// findLeftovers learns of the objects of earlier epochs. Those of later ones are not this owner's to judge.
func (f *Folder) findLeftovers() error {
	ctx, cancel := f.request(0)
	defer cancel()
	found, err := f.opts.Bucket.List(ctx, f.pathOf(""))
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for key := range found {
		if epoch, ok := epochOf(key); ok && epoch < f.epoch {
			f.holders[key] += 0
		}
	}
	return nil
}

// unneeded returns the first message that is needed, and the objects that are not: by a reader,
// or by any directory that is in the bucket or may get there.
func (f *Folder) unneeded() (first uint64, garbage []string) {
	f.saveMu.Lock()
	defer f.saveMu.Unlock()
	if f.unsure {
		return 0, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	idle := maps.Clone(f.holders)
	maps.DeleteFunc(idle, func(_ string, holders int) bool { return holders > 0 })
	for _, files := range [...]map[string]file{f.files, f.saved.Files} {
		for _, named := range files {
			delete(idle, named.Key)
		}
	}
	return f.saved.First, slices.Collect(maps.Keys(idle))
}

func (f *Folder) delete(keys []string) error {
	for _, key := range keys {
		f.opts.Cache.forget(key)
		ctx, cancel := f.request(0)
		err := f.opts.Bucket.Remove(ctx, f.pathOf(key))
		if cancel(); err != nil {
			return err
		}
		f.mu.Lock()
		delete(f.holders, key)
		f.mu.Unlock()
	}
	return nil
}
