// Command members is shuffled's side of the handover comparison, with every setting at its default.
// The driver's journal.go describes its input and output.
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"github.com/alecthomas/kong"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

const (
	exchange = "peers"
	// stateBytes go with each partition that moves.
	stateBytes = 1 << 10
)

type group struct {
	harness.Options
	Partitions int `required:"" help:"Partitions of the exchange."`

	addr  string
	start time.Time
	mu    sync.Mutex
	out   *bufio.Writer
}

func main() {
	g := &group{start: time.Now(), out: bufio.NewWriter(os.Stdout)}
	parsed := kong.Parse(g)
	_, err := harness.Shuffled().Measure(g.Options, g.obey)
	parsed.FatalIfErrorf(err)
}

func (g *group) obey(ctx context.Context, addr string) (harness.Result, error) {
	g.addr = addr
	go func() { log.Fatal(g.produce(ctx)) }()
	leave := map[int]func(){}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var command string
		var number int
		if _, err := fmt.Sscan(lines.Text(), &command, &number); err != nil {
			return harness.Result{}, err
		}
		if g.report(command, number, 0, 0); command == "leave" {
			leave[number]()
			continue
		}
		stay, cancel := context.WithCancel(ctx)
		leave[number] = cancel
		go func() {
			if err := g.read(stay, number); err != nil {
				log.Fatalf("member %d: %v", number, err)
			}
		}()
	}
	return harness.Result{}, nil
}

func (g *group) report(kind string, member, partition int, sequence uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if fmt.Fprintln(g.out, kind, int64(time.Since(g.start)), member, partition, sequence); kind != "record" {
		_ = g.out.Flush() // the driver notices what is missing
	}
}

func (g *group) produce(ctx context.Context) error {
	p, err := client.NewProducer(client.ProducerConfig{
		Addr: g.addr, Exchange: exchange, Consumers: g.Partitions,
		PartitionFunc: func(key []byte, n int) int { return int(binary.BigEndian.Uint64(key) % uint64(n)) },
	})
	if err != nil {
		return err
	}
	value := make([]byte, g.Size-harness.KeyBytes)
	return harness.Pace(g.Rate, func(sequence uint64) error {
		binary.BigEndian.PutUint64(value, sequence)
		return p.Send(ctx, value[:harness.KeyBytes], value)
	})
}

// read is one member's life. It leaves when ctx ends.
func (g *group) read(ctx context.Context, number int) error {
	c, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{g.addr}, Exchange: exchange, Group: true, OnEvent: func(e client.Event) error {
		switch e.Kind {
		case client.EventAssigned:
			g.report("assigned", number, e.Partition, 0)
		case client.EventRevoked:
			g.report("revoked", number, e.Partition, 0)
			return e.HandOver(make([]byte, stateBytes))
		}
		return nil
	}})
	if err != nil {
		return err
	}
	for r, err := range c.Records(ctx) {
		if err == nil {
			g.report("record", number, r.Partition, binary.BigEndian.Uint64(r.Value))
		} else if ctx.Err() == nil {
			return err
		}
	}
	return c.Leave(context.Background())
}
