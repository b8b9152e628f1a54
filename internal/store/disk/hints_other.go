//go:build !linux

package disk

func (osFile) WriteBack(_, _ int64) {}
func (osFile) Prefetch(_, _ int64)  {}
