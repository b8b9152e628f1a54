package produce

import (
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
)

// roster is what a producer knows of the consumers wired to it. It waits for ever for
// one that it has not met, as a pipe does, but only so long for one that has left.
type roster struct {
	first, end int
	known      bool // this connection has described them
	present    frame.Set
	finished   frame.Set // kept across daemons, since these consumers may be gone for good
	finishedOf int
	leftAt     map[int]time.Time
}

// update reports whether more consumers have finished.
func (r *roster) update(now time.Time, c frame.Consumers) bool {
	before := r.finishedOf
	r.known = true
	for i := r.first; i < r.end; i++ {
		if c.Finished.Has(i) && r.finished.Put(i, true) {
			r.finishedOf++
		}
		changed := r.present.Put(i, c.Present.Has(i))
		if r.present.Has(i) || r.finished.Has(i) {
			delete(r.leftAt, i)
		} else if changed {
			if r.leftAt == nil {
				r.leftAt = map[int]time.Time{}
			}
			r.leftAt[i] = now
		}
	}
	return r.finishedOf > before
}

func (r *roster) allFinished() bool { return r.finishedOf == r.end-r.first }

// lost returns the lowest consumer that has been away for longer than grace.
func (r *roster) lost(now time.Time, grace time.Duration) (index int, ok bool) {
	for i, at := range r.leftAt {
		if r.known && now.Sub(at) > grace && (!ok || i < index) {
			index, ok = i, true
		}
	}
	return index, ok
}

func (r *roster) absentees() string {
	var absent []int
	for i := r.first; i < r.end && r.known; i++ {
		if !r.present.Has(i) && !r.finished.Has(i) {
			absent = append(absent, i)
		}
	}
	return session.List("consumer", absent)
}
