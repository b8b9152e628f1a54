//go:build !linux

package memseg

const prefault = 0

func refuseHugePages([]byte) {}
