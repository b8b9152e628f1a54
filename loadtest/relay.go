package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/loadtest/internal/child"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
)

// relayLoad is a stream of bytes for each producer, into the relay and out again. Its
// clients do no work for a record, and only count bytes.
type relayLoad struct {
	meter
	recordBytes    float64
	block          []byte
	sent, received atomic.Uint64
}

func runRelay(ctx context.Context, o *options, w *workload.Workload) (result *report.Result, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	relay, err := startCluster(o, nil, fail)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, relay.stop()) }()
	conns := make([]net.Conn, 2*o.allProducers())
	network, address, err := stream.SplitAddr(relay.addrs[0])
	if err != nil {
		return nil, err
	}
	for i := range conns {
		if conns[i], err = net.Dial(network, address); err != nil {
			return nil, err
		}
		stream.Tune(conns[i])
		context.AfterFunc(ctx, func() { conns[i].Close() })
	}
	l := &relayLoad{recordBytes: w.MeanBytes, block: make([]byte, child.RelayBufferBytes)}
	l.meter = meter{o: o, cluster: relay, expected: o.Records, stuck: fail, arrived: func() uint64 { return l.records(l.received.Load()) }}
	rand.Read(l.block)
	if err := l.begin(); err != nil {
		return nil, err
	}
	var streams sync.WaitGroup
	for tag := range o.allProducers() {
		goOrFail(&streams, fail, func() error { return l.write(conns[2*tag], tag) })
		goOrFail(&streams, fail, func() error { return l.read(conns[2*tag+1]) })
	}
	result = &report.Result{Mode: "relay"}
	result.Timeline, err = l.watch(func() error { streams.Wait(); return context.Cause(ctx) })
	sent, received := l.sent.Load(), l.received.Load()
	result.Sent, result.Records, result.Bytes = l.records(sent), l.records(received), received
	if err == nil && sent != received {
		err = fmt.Errorf("the relay passed on %d bytes of %d", received, sent)
	}
	return result, cmp.Or(err, l.end(result))
}

func (l *relayLoad) records(bytes uint64) uint64 {
	return uint64(math.Round(float64(bytes) / l.recordBytes))
}

func (l *relayLoad) write(conn net.Conn, tag int) error {
	defer conn.Close()
	left := math.MaxInt
	if l.o.Records > 0 {
		left = int(float64(l.o.quota(tag)) * l.recordBytes)
	}
	for left > 0 && (l.o.Records > 0 || time.Since(l.start) < l.o.Duration) {
		n, err := conn.Write(l.block[:min(left, len(l.block))])
		l.sent.Add(uint64(n))
		if err != nil {
			return err
		}
		left -= n
	}
	return nil
}

func (l *relayLoad) read(conn net.Conn) error {
	buffer := make([]byte, child.RelayBufferBytes)
	for {
		n, err := conn.Read(buffer)
		l.received.Add(uint64(n))
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
