package tsdb

import (
	"crypto/rand"
	"errors"
	"syscall"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// The reserve is a file of no use but its size. Giving it up makes room on a full
// disk for a new manifest, and so for dropping what takes the space.
const (
	reserveFile  = "reserve"
	reserveSlack = 16 << 10
)

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// keepReserve makes the reserve as large as a manifest needs, if there is room. It runs under publishMu.
func (db *DB) keepReserve(manifestSize int) {
	if db.reserveSpent || db.reserved >= manifestSize+reserveSlack/2 {
		return
	}
	// Some file systems would store zeros in no space.
	filler := make([]byte, manifestSize+reserveSlack)
	_, _ = rand.Read(filler)
	if vfs.WriteFile(db.fs, reserveFile, filler) == nil {
		db.reserved = len(filler)
	}
}

// spendReserve runs a change in the reserve's space, which no writer can take meanwhile. It runs under writeMu.
func (db *DB) spendReserve(change func() error) error {
	db.sealMu.Lock()
	defer db.sealMu.Unlock()
	db.publishMu.Lock()
	db.remove(reserveFile)
	db.reserved, db.reserveSpent = 0, true
	db.publishMu.Unlock()

	err := change()

	db.publishMu.Lock()
	defer db.publishMu.Unlock()
	db.reserveSpent = false
	db.keepReserve(db.manifestSize)
	return err
}
