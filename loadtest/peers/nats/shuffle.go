package main

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

const (
	writeBufferBytes   = 256 << 10
	batchBytes         = 32 << 10
	windowMessages     = 32 << 10
	windowBytes        = 4 << 20
	batchedWindowBytes = 16 << 20
	windowCredits      = 16
	drainLimit         = 10 * time.Second
)

// A shuffle is the state that one run's producers and consumers share.
type shuffle struct {
	options
	messageRecords int
	creditRecords  int
	// Core NATS drops what a slow consumer cannot take, so unpaced load needs a
	// window. A producer puts a token in inFlight before each creditRecords
	// records, and a consumer takes one out after as many.
	inFlight  chan struct{}
	start     time.Time
	consumers [tasks]*consumer
	producers [tasks]*producer
}

func newShuffle(opts options) *shuffle {
	messageRecords, window := 1, windowBytes
	if opts.Batched {
		messageRecords, window = max(1, batchBytes/opts.Size), batchedWindowBytes
	}
	windowRecords := min(windowMessages*messageRecords, window/opts.Size)
	return &shuffle{
		options:        opts,
		messageRecords: messageRecords,
		creditRecords:  windowRecords / windowCredits,
		inFlight:       make(chan struct{}, windowCredits),
	}
}

// due returns the intended send time of a record under paced load, counted
// from the start.
func (s *shuffle) due(sequence uint64) time.Duration {
	return time.Duration(sequence) * (time.Second / time.Duration(s.Rate))
}

// measure connects each producer and consumer to url and runs the load.
func (s *shuffle) measure(url string) (harness.Result, error) {
	var conns [2 * tasks]*nats.Conn
	for i := range conns {
		conn, err := nats.Connect(url, nats.NoReconnect(), nats.WriteBufferSize(writeBufferBytes))
		if err != nil {
			return harness.Result{}, err
		}
		defer conn.Close()
		conns[i] = conn
	}
	for i := range tasks {
		s.producers[i] = newProducer(s, i, conns[i])
		s.consumers[i] = &consumer{shuffle: s, index: i}
		if err := s.consumers[i].subscribe(conns[tasks+i]); err != nil {
			return harness.Result{}, err
		}
	}
	return s.load()
}

func (s *shuffle) load() (harness.Result, error) {
	ctx, stop := context.WithCancel(context.Background())
	s.start = time.Now()
	var producing errgroup.Group
	for _, p := range s.producers {
		producing.Go(func() error { return p.run(ctx) })
	}
	time.Sleep(s.Warmup)
	from, before := time.Now(), s.received()
	time.Sleep(s.Duration)
	elapsed, records := time.Since(from), s.received()-before
	stop()
	if err := producing.Wait(); err != nil {
		return harness.Result{}, err
	}

	var sent int64
	for _, p := range s.producers {
		sent += p.sent
	}
	for deadline := time.Now().Add(drainLimit); s.received() < sent && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	result := s.audit(sent)
	result.Records = records
	result.RecordsPerSec = float64(records) / elapsed.Seconds()
	result.BytesPerSec = result.RecordsPerSec * float64(s.Size)
	return result, nil
}

func (s *shuffle) received() (records int64) {
	for _, c := range s.consumers {
		records += c.received.Load()
	}
	return records
}

// audit returns the faults and latencies that the consumers saw.
func (s *shuffle) audit(sent int64) harness.Result {
	surplus := s.received() - sent
	result := harness.Result{Lost: max(0, -surplus), Duplicated: max(0, surplus)}
	var latencies []time.Duration
	for _, c := range s.consumers {
		result.Reordered += c.reordered
		result.Corrupted += c.corrupted
		latencies = append(latencies, c.latencies...)
	}
	if len(latencies) > 0 {
		slices.Sort(latencies)
		result.LatencyP50Micros = float64(latencies[len(latencies)/2]) / 1e3
		result.LatencyP99Micros = float64(latencies[len(latencies)*99/100]) / 1e3
	}
	return result
}
