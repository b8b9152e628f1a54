package main

import (
	"context"
	"sync"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
	"github.com/shuffled-dev/shuffled/selector"
)

const (
	exchange = "peers"
	// stretchRecords is how many records a producer sends between looks at the clock.
	stretchRecords = 1 << 10
)

// calls pairs each way to send with its way to read.
var calls = map[string]struct {
	producer func(*client.Producer, *harness.Load) harness.Producer
	read     func(consumer, context.Context) error
}{
	"writer": {newWriter, consumer.readRecords},
	"send":   {newSender, consumer.readOneByOne},
	"batch":  {newBatcher, consumer.readBatches},
}

type shuffle struct {
	options
	settings client.Options
	socket   string // the daemon's other address
}

// measure connects each producer and consumer to the daemon and runs the load.
func (s shuffle) measure(ctx context.Context, addr string) (harness.Result, error) {
	sendTo, readFrom := addr, addr
	if s.Layout != "tcp" {
		sendTo = s.socket
	}
	if s.Layout == "unix" {
		readFrom = s.socket
	}
	keys, keyType := harness.Int64Keys, selector.Int64
	if s.StringKeys {
		keys, keyType = harness.StringKeys, selector.String
	}
	load, way := harness.NewLoad(s.Options, keys), calls[s.Calls]
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var producers [harness.Tasks]harness.Producer
	var reading sync.WaitGroup
	for i, tally := range load.Tallies {
		p, err := client.NewProducer(client.ProducerConfig{
			Addr: sendTo, Exchange: exchange, Index: i,
			Producers: harness.Tasks, Consumers: harness.Tasks, KeyType: keyType, Options: s.settings,
		})
		if err != nil {
			return harness.Result{}, err
		}
		defer p.Abort(nil)
		producers[i] = way.producer(p, load)
		c, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{readFrom}, Exchange: exchange, Index: i, ReadOnly: true, Options: s.settings})
		if err != nil {
			return harness.Result{}, err
		}
		reading.Go(func() {
			defer c.Close()
			defer tally.Publish()
			if err := way.read(consumer{c, tally, s.Size - harness.KeyBytes}, ctx); err != nil {
				fail(err)
			}
		})
	}
	result, err := load.Run(ctx, producers, stretchRecords)
	if err != nil {
		fail(err)
	}
	reading.Wait()
	return result, context.Cause(ctx)
}
