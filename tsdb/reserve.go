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
	reserveSlack = 64 << 10
	reserveStep  = 4 << 10
)

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// keepReserve makes the reserve as large as a manifest needs. It runs under publishMu.
func (db *DB) keepReserve() {
	if db.reserveSpent || db.reserved >= db.manifestSize+reserveSlack/2 {
		return
	}
	// What it was spent on has taken a part of its room, and writers must not get the rest.
	for size := db.manifestSize + reserveSlack; size > max(db.reserved, db.manifestSize); size -= reserveStep {
		if !isDiskFull(db.writeReserve(size)) {
			return
		}
	}
}

func (db *DB) writeReserve(size int) error {
	// Some file systems would store zeros in no space.
	filler := make([]byte, size)
	_, _ = rand.Read(filler)
	err := vfs.WriteFile(db.fs, reserveFile, filler)
	if err == nil {
		db.reserved = size
	}
	return err
}

// hasRoomBesideReserve reports whether the disk would take a second one.
func (db *DB) hasRoomBesideReserve() bool {
	db.publishMu.Lock()
	defer db.publishMu.Unlock()
	return !db.reserveSpent && db.writeReserve(db.manifestSize+reserveSlack) == nil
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
	db.keepReserve()
	return err
}
