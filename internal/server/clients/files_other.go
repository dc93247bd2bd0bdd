//go:build !unix

package clients

import "math"

func openFileLimit() uint64 { return math.MaxUint64 }
