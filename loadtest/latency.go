package main

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/shuffled-dev/shuffled/loadtest/internal/ledger"
	"github.com/shuffled-dev/shuffled/loadtest/internal/pace"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
)

const (
	bytesPerSample   = 32 << 10 // unpaced, about
	samplesPerSecond = 200_000  // paced, at most
	// largestDefaultBuffer is the most that a producer keeps unless told otherwise.
	largestDefaultBuffer = 16 << 20
	maxLatency           = 24 * time.Hour
)

// latencies times a sample of the records. A paced record is timed from when it was due,
// and any other from just before Send. It is safe for concurrent use.
type latencies struct {
	sample   ledger.Sample
	schedule pace.Schedule
	start    *time.Time
	// sentAt has a ring for each producer that is not paced. It holds more samples than
	// the producer's buffer can, so none is overwritten before it arrives.
	sentAt [][]atomic.Int64

	mu        sync.Mutex
	histogram *hdrhistogram.Histogram
}

func newLatencies(o *options, w *workload.Workload, start *time.Time) *latencies {
	l := &latencies{start: start, histogram: hdrhistogram.New(1, int64(maxLatency), 3)}
	if o.Rate > 0 {
		l.sample = ledger.Sample(bits.Len64((o.Rate - 1) / samplesPerSecond))
		l.schedule = pace.Schedule{Rate: o.Rate, Producers: uint64(o.allProducers())}
		return l
	}
	l.sample = ledger.Sample(bits.Len(uint(bytesPerSample / w.MeanBytes / 2)))
	for range o.allProducers() {
		l.sentAt = append(l.sentAt, make([]atomic.Int64, max(int(o.Buffer), largestDefaultBuffer)/w.MinBytes>>l.sample+4))
	}
	return l
}

func (l *latencies) slot(tag, seq uint64) *atomic.Int64 {
	ring := l.sentAt[tag]
	return &ring[seq>>l.sample%uint64(len(ring))]
}

// sending notes that a record of the sample is about to be sent.
func (l *latencies) sending(tag, seq uint64) {
	if l.sentAt != nil {
		l.slot(tag, seq).Store(int64(time.Since(*l.start)))
	}
}

// arrived enters a record of the sample.
func (l *latencies) arrived(tag, seq uint64) {
	latency := time.Since(*l.start)
	if l.sentAt != nil {
		latency -= time.Duration(l.slot(tag, seq).Load())
	} else {
		latency -= l.schedule.Due(tag, seq)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.histogram.RecordValue(int64(min(max(latency, 0), maxLatency))) // it is in range
}
