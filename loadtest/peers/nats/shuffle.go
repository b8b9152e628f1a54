package main

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

const (
	tasks              = harness.Tasks
	writeBufferBytes   = 256 << 10
	batchBytes         = 32 << 10
	windowMessages     = 32 << 10
	windowBytes        = 4 << 20
	batchedWindowBytes = 16 << 20
	windowCredits      = 16
)

// subjects has one short subject for each consumer.
var subjects = [tasks]string{"0", "1", "2", "3"}

// A shuffle is the state that one run's producers and consumers share.
type shuffle struct {
	*harness.Load
	messageRecords int
	creditRecords  int
	// Core NATS drops what a slow consumer cannot take, so unpaced load needs a
	// window. A producer puts a token in inFlight before each creditRecords
	// records, and a consumer takes one out after as many.
	inFlight chan struct{}
}

func newShuffle(opts options) *shuffle {
	messageRecords, window := 1, windowBytes
	if opts.Batched {
		messageRecords, window = max(1, batchBytes/opts.Size), batchedWindowBytes
	}
	windowRecords := min(windowMessages*messageRecords, window/opts.Size)
	return &shuffle{
		Load:           harness.NewLoad(opts.Options, harness.Int64Keys),
		messageRecords: messageRecords,
		creditRecords:  windowRecords / windowCredits,
		inFlight:       make(chan struct{}, windowCredits),
	}
}

// measure connects each producer and consumer to addr and runs the load.
func (s *shuffle) measure(ctx context.Context, addr string) (harness.Result, error) {
	var conns [2 * tasks]*nats.Conn
	for i := range conns {
		conn, err := nats.Connect("nats://"+addr, nats.NoReconnect(), nats.WriteBufferSize(writeBufferBytes))
		if err != nil {
			return harness.Result{}, err
		}
		defer conn.Close()
		conns[i] = conn
	}
	var producers [tasks]harness.Producer
	for i := range tasks {
		producers[i] = newProducer(s, conns[i])
		c := &consumer{shuffle: s, tally: s.Tallies[i]}
		if err := c.subscribe(conns[tasks+i], subjects[i]); err != nil {
			return harness.Result{}, err
		}
	}
	return s.Run(ctx, producers, s.creditRecords)
}
