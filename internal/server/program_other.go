//go:build !linux

package server

// EvictProgram does nothing but on Linux.
func EvictProgram() {}
