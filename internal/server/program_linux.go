package server

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// EvictProgram gives the pages of the program's file back to the system's cache. Starting touches
// nearly all of them, since every library sets itself up, and serving needs only some again.
func EvictProgram() {
	program, err := os.Executable()
	if err != nil {
		return
	}
	mappings, _ := os.ReadFile("/proc/self/smaps")
	var lo, hi uintptr
	for line := range strings.Lines(string(mappings)) {
		switch fields := strings.Fields(line); {
		case strings.HasSuffix(line, " "+program+"\n") && !strings.Contains(fields[1], "w"):
			_, _ = fmt.Sscanf(fields[0], "%x-%x", &lo, &hi)
		case len(fields) > 1 && fields[0] == "Anonymous:":
			// Pages that a loader or a debugger has changed could not be read from the file again.
			if fields[1] == "0" && lo < hi {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, lo, hi-lo, unix.MADV_DONTNEED)
			}
			lo, hi = 0, 0
		}
	}
}
