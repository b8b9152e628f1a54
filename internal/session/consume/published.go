//go:build !race

package consume

// published is a number that one goroutine stores for each record, and another reads now and
// then. An atomic store would be a full fence on amd64, and cost as much as the rest of taking
// the record. Go's memory model lets a racing read of one word see only a value that was
// written, and an older one merely confirms less.
type published struct{ n int32 }

func (p *published) Store(n int32) { p.n = n }
func (p *published) Load() int32   { return p.n }
