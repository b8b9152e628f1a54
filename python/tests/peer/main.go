// Command peer is the Go end of the Python client's interoperation tests. It sends or
// prints the stream that ledger.py describes, or is the counter of counting.py.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/shuffled-dev/shuffled/client"
)

const (
	exchange       = "ledger"
	watermarkEvery = 100
	barrierEvery   = 1000
)

var (
	addr      = flag.String("addr", "", "daemons, with commas between")
	runID     = flag.String("run", "", "the run id")
	index     = flag.Int("index", 0, "this client's index")
	producers = flag.Int("producers", 1, "producers in all")
	consumers = flag.Int("consumers", 1, "consumers in all")
	records   = flag.Int("records", 0, "records to send; without it, consume")
)

func main() {
	flag.Parse()
	run := consume
	if *records > 0 {
		run = produce
	} else if *count {
		run = runCounter
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func produce(ctx context.Context) error {
	p, err := client.NewProducer(client.ProducerConfig{
		Addr: *addr, Exchange: exchange, Index: *index, Producers: *producers, Consumers: *consumers,
		Options: client.Options{Run: *runID},
	})
	if err != nil {
		return err
	}
	defer p.Abort(nil)
	for n := 1; n <= *records; n++ {
		value := fmt.Appendf(nil, "%d:%d:%s", *index, n, strings.Repeat("x", n%200))
		err := p.Send(ctx, fmt.Appendf(nil, "é%d", n%97), value)
		if err == nil && n%watermarkEvery == 0 {
			err = p.Watermark(ctx, int64(n))
		}
		if err == nil && n%barrierEvery == 0 {
			err = p.Barrier(ctx, uint64(n))
		}
		if err != nil {
			return err
		}
	}
	return p.Close(ctx)
}

func consume(ctx context.Context) error {
	out := bufio.NewWriter(os.Stdout)
	c, err := client.NewConsumer(client.ConsumerConfig{
		Addrs: strings.Split(*addr, ","), Exchange: exchange, Index: *index, Options: client.Options{Run: *runID},
		OnEvent: func(e client.Event) error {
			switch e.Kind {
			case client.EventWatermark:
				fmt.Fprintln(out, "watermark", e.Watermark)
			case client.EventBarrier:
				fmt.Fprintln(out, "barrier", e.Barrier)
			case client.EventInherited: // which a daemon's restart can make a consumer suspect
			default:
				return fmt.Errorf("unexpected event %+v", e)
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	defer c.Close()
	for r, err := range c.Records(ctx) {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "record %d %s %s\n", r.Producer, r.Key, r.Value)
	}
	return out.Flush()
}
