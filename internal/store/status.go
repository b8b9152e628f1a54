package store

import (
	"slices"
	"time"
)

// maxDamagedListed bounds the producers that a status names for one run.
const maxDamagedListed = 32

// Counts is what a store has done since the daemon started.
type Counts struct {
	Begun        uint64 `json:"attempts_begun"`
	Committed    uint64 `json:"attempts_committed"`
	Failed       uint64 `json:"attempts_failed"`
	Damaged      uint64 `json:"attempts_damaged"`
	Expired      uint64 `json:"runs_expired"`
	Records      uint64 `json:"records"`
	BytesWritten uint64 `json:"bytes_written"` // of producers' batches
	BytesRead    uint64 `json:"bytes_read"`    // of blocks, for consumers
}

// Add adds o to c.
func (c *Counts) Add(o Counts) {
	*c = Counts{
		c.Begun + o.Begun, c.Committed + o.Committed, c.Failed + o.Failed, c.Damaged + o.Damaged, c.Expired + o.Expired,
		c.Records + o.Records, c.BytesWritten + o.BytesWritten, c.BytesRead + o.BytesRead,
	}
}

// Status is a snapshot of a store.
type Status struct {
	UsedBytes   int64       `json:"used_bytes"`
	LimitBytes  int64       `json:"limit_bytes"` // 0 if there is none
	KeepSeconds float64     `json:"keep_seconds"`
	Totals      Counts      `json:"totals"`
	Runs        []RunStatus `json:"runs"`
}

// RunStatus is a snapshot of one stored run, as far as this daemon has it.
type RunStatus struct {
	Name              string   `json:"name"` // empty if no file of it can be read
	Run               string   `json:"run,omitempty"`
	DeclaredProducers int      `json:"declared_producers"` // 0 if open, or not yet known
	Consumers         int      `json:"consumers"`
	Committed         int      `json:"committed"` // producers, the damaged ones included
	Writing           int      `json:"writing"`   // attempts whose producer is connected
	Away              int      `json:"away"`      // unfinished attempts whose producer is not
	Readers           int      `json:"readers"`
	DamagedCount      int      `json:"damaged_count"`
	Damaged           []uint64 `json:"damaged,omitempty"` // the first few producers to run again
	Records           uint64   `json:"records"`           // committed
	DiskBytes         int64    `json:"disk_bytes"`
	ExpiresSeconds    float64  `json:"expires_seconds"` // if it stays unused; 0 while nothing is committed
}

// Status returns a snapshot. It does not block.
func (s *Store) Status(now time.Time) Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := Status{UsedBytes: s.usedBytes, LimitBytes: s.LimitBytes, KeepSeconds: s.Keep.Seconds(), Totals: s.counts, Runs: []RunStatus{}}
	status.Totals.Records, status.Totals.BytesWritten, status.Totals.BytesRead = s.recordsIn.Load(), s.bytesIn.Load(), s.bytesOut.Load()
	for _, r := range s.order {
		if r.stored() || len(r.links) > 0 {
			status.Runs = append(status.Runs, r.status(now))
		}
	}
	return status
}

func (r *run) status(now time.Time) RunStatus {
	x := RunStatus{Name: r.name, Run: r.id, DeclaredProducers: r.declared.Producers, Consumers: r.declared.Consumers, Committed: len(r.winners), DiskBytes: r.diskBytes}
	for producer, a := range r.winners {
		if x.Records += a.summary.Records; a.fault != nil {
			x.Damaged = append(x.Damaged, producer)
		}
	}
	slices.Sort(x.Damaged)
	x.DamagedCount, x.Damaged = len(x.Damaged), slices.Clone(x.Damaged[:min(len(x.Damaged), maxDamagedListed)])
	for _, a := range r.unfinished {
		if a.draft.writer == nil {
			x.Away++
		} else {
			x.Writing++
		}
	}
	for _, l := range r.links {
		if l.reads {
			x.Readers++
		}
	}
	if len(r.commits) > 0 {
		x.ExpiresSeconds = max(0, r.lease-now.Sub(r.usedAt)).Seconds()
	}
	return x
}
