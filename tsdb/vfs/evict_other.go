//go:build !unix

package vfs

func evict([]byte) {}
