// Command sort sorts a file's lines across several workers, as LC_ALL=C sort would.
//
//	go run ./examples/sort FILE
//
// A custom partitioner gives each worker one range of the lines, cut at the quantiles of a
// sample. Each sorts its own, so their outputs, one after another, are sorted.
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/server"
)

const workers = 4

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: sort FILE")
	}
	text, err := os.ReadFile(os.Args[1])
	if err == nil {
		err = run(text, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(text []byte, out io.Writer) error {
	daemon, err := server.Start(server.Config{Listen: []string{"127.0.0.1:0"}})
	if err != nil {
		return err
	}
	defer daemon.Close()

	launch := client.Options{Run: rand.Text()} // keeps this run apart from any other on the daemon
	var sorted [workers][]string
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error { return produce(ctx, daemon.Addr(), launch, text) })
	for i := range sorted {
		group.Go(func() (err error) {
			sorted[i], err = sortRange(ctx, daemon.Addr(), launch, i)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	w := bufio.NewWriter(out)
	for _, line := range slices.Concat(sorted[:]...) {
		_, _ = w.WriteString(line + "\n") // Flush reports any error
	}
	return w.Flush()
}

// byRange returns a partitioner that sends lower keys to lower consumers.
func byRange(lines [][]byte) func(key []byte, consumers int) int {
	var sample [][]byte
	for i := 0; i < len(lines); i += 1 + len(lines)/1000 {
		sample = append(sample, lines[i])
	}
	slices.SortFunc(sample, bytes.Compare)
	return func(key []byte, consumers int) int {
		rank, _ := slices.BinarySearchFunc(sample, key, bytes.Compare)
		return rank * consumers / (len(sample) + 1)
	}
}

func produce(ctx context.Context, addr string, launch client.Options, text []byte) (err error) {
	var lines [][]byte
	for line := range bytes.Lines(text) {
		lines = append(lines, bytes.TrimSuffix(line, []byte("\n")))
	}
	p, err := client.NewProducer(client.ProducerConfig{Addr: addr, Exchange: "sort", Consumers: workers, PartitionFunc: byRange(lines), Options: launch})
	if err != nil {
		return err
	}
	defer func() { p.Abort(err) }()
	for _, line := range lines {
		if err := p.Send(ctx, line, nil); err != nil {
			return err
		}
	}
	return p.Close(ctx)
}

func sortRange(ctx context.Context, addr string, launch client.Options, index int) (lines []string, err error) {
	c, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{addr}, Exchange: "sort", Index: index, Options: launch})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for r, err := range c.Records(ctx) {
		if err != nil {
			return nil, err
		}
		lines = append(lines, string(r.Key))
	}
	slices.Sort(lines)
	return lines, nil
}
