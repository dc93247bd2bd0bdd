//go:build !unix

package connections

import "math"

func openFileLimit() uint64 { return math.MaxUint64 }
