//go:build !linux

package memseg

const prefault = 0
