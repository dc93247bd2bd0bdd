package server

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// clockTick is the unit of times in /proc, fixed by the kernel's interface.
const clockTick = 10 * time.Millisecond

// CPU returns the user and system time of all the process's threads so far.
func (p *Process) CPU() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		return 0, err
	}
	// The second field is a name in brackets, which may hold spaces. The times
	// are the 14th and 15th.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system int64
	if _, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system); err != nil {
		return 0, fmt.Errorf("CPU time of %s: %w", p.name, err)
	}
	return time.Duration(user+system) * clockTick, nil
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
