// Command windowcount counts events per key and minute, across several workers.
//
//	go run ./examples/windowcount -snapshots DIR FILE...
//
// Each line is "UNIX_SECONDS KEY", at most five seconds out of order, and each file is a
// producer. A window is printed as "START KEY COUNT" once watermarks show that no more of
// it can come. After every 1,000 lines a producer sends a barrier, and each worker saves
// its state: together the files DIR/BARRIER-*.json hold exactly the lines before it.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/server"
)

const (
	workers         = 3
	windowSeconds   = 60
	latenessSeconds = 5
	barrierLines    = 1000
)

func main() {
	snapshots := flag.String("snapshots", ".", "where to save state at each barrier")
	flag.Parse()
	if err := run(flag.Args(), *snapshots, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(files []string, snapshots string, out io.Writer) error {
	if len(files) == 0 {
		return fmt.Errorf("name at least one file of lines like %q", "1700000000 checkout")
	}
	daemon, err := server.Start(server.Config{Listen: []string{"127.0.0.1:0"}})
	if err != nil {
		return err
	}
	defer daemon.Close()
	launch := client.Options{Run: rand.Text()} // keeps this run apart from any other on the daemon
	group, ctx := errgroup.WithContext(context.Background())
	for i, file := range files {
		config := client.ProducerConfig{Addr: daemon.Addr(), Exchange: "events", Index: i, Producers: len(files), Consumers: workers, Options: launch}
		group.Go(func() error { return produce(ctx, config, file) })
	}
	results := log.New(out, "", 0)
	for i := range workers {
		w := &worker{index: i, snapshots: snapshots, results: results, Open: map[int64]map[string]int{}}
		group.Go(func() error { return w.run(ctx, daemon.Addr(), launch) })
	}
	return group.Wait()
}

func produce(ctx context.Context, config client.ProducerConfig, file string) (err error) {
	p, err := client.NewProducer(config)
	if err != nil {
		return err
	}
	defer func() { p.Abort(err) }()
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()

	lines, watermark := bufio.NewScanner(f), int64(math.MinInt64)
	for n := uint64(1); err == nil && lines.Scan(); n++ {
		var at int64
		var key string
		if _, err := fmt.Sscan(lines.Text(), &at, &key); err != nil || at <= watermark {
			return fmt.Errorf("%s:%d: %q is not UNIX_SECONDS KEY, or is over %d seconds out of order", file, n, lines.Text(), latenessSeconds)
		}
		err = p.Send(ctx, []byte(key), binary.BigEndian.AppendUint64(nil, uint64(at)))
		if passed := at - latenessSeconds - 1; err == nil && passed > watermark {
			watermark = passed
			err = p.Watermark(ctx, watermark)
		}
		if err == nil && n%barrierLines == 0 {
			err = p.Barrier(ctx, n/barrierLines)
		}
	}
	if err := errors.Join(err, lines.Err()); err != nil {
		return err
	}
	return p.Close(ctx)
}

// worker owns the counts of its share of the keys. The exported fields are its state.
type worker struct {
	index     int
	snapshots string
	results   *log.Logger

	Open    map[int64]map[string]int // by window start and key
	Printed int                      // events in closed windows
}

func (w *worker) run(ctx context.Context, addr string, launch client.Options) error {
	c, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{addr}, Exchange: "events", Index: w.index, OnEvent: w.onEvent, Options: launch})
	if err != nil {
		return err
	}
	defer c.Close()
	for r, err := range c.Records(ctx) {
		if err != nil {
			return err
		}
		at := int64(binary.BigEndian.Uint64(r.Value))
		start := at - at%windowSeconds
		if w.Open[start] == nil {
			w.Open[start] = map[string]int{}
		}
		w.Open[start][string(r.Key)]++
	}
	w.closeWindows(math.MaxInt64)
	return nil
}

func (w *worker) onEvent(e client.Event) error {
	switch e.Kind {
	case client.EventWatermark:
		w.closeWindows(e.Watermark)
	case client.EventBarrier:
		state, err := json.Marshal(w)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(w.snapshots, fmt.Sprintf("%d-%d.json", e.Barrier, w.index)), state, 0o644)
	}
	return nil
}

func (w *worker) closeWindows(watermark int64) {
	for start, counts := range w.Open {
		if start+windowSeconds-1 <= watermark {
			for key, count := range counts {
				w.results.Println(start, key, count)
				w.Printed += count
			}
			delete(w.Open, start)
		}
	}
}
