package server

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPU returns the user and system time of all the process's threads so far.
func (p *Process) CPU() (time.Duration, error) {
	// This is the clock that clock_getcpuclockid names. /proc counts only in ticks of 10 ms.
	const scheduled = 2
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^p.PID()<<3|scheduled), &used); err != nil {
		return 0, fmt.Errorf("CPU time of %s: %w", p.name, err)
	}
	return time.Duration(used.Nano()), nil
}

// PeakMemory returns the greatest resident size so far in bytes, mapped files
// included.
func (p *Process) PeakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("peak memory of %s: %w", p.name, err)
	}
	return kib << 10, nil
}

// DiskBytes returns the summed length of the files that hold the data. Call it
// last, since it stops a system that writes some of them only on its way out.
func (s *Server) DiskBytes(ctx context.Context) (int64, error) { return s.driver.diskBytes(ctx, s) }

func folderBytes(dir string, skipFolders ...string) (int64, error) {
	var total int64
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			if slices.Contains(skipFolders, entry.Name()) {
				return fs.SkipDir
			}
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total, err
}
