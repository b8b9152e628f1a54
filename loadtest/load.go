package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/ledger"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
	"github.com/shuffled-dev/shuffled/selector"
)

// load is the clients of all exchanges, and their ledgers.
type load struct {
	meter
	workload  *workload.Workload
	options   client.Options
	latencies *latencies
	fail      context.CancelCauseFunc

	ledgers   []*ledger.Ledger // by exchange
	producers []*producer      // exchange by exchange
	consumers []*consumer      // likewise
}

func runShuffle(ctx context.Context, o *options, w *workload.Workload) (result *report.Result, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	options, certificate, err := clientOptions(o)
	if err != nil {
		return nil, err
	}
	daemons, err := startCluster(o, certificate, fail)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, daemons.stop()) }()

	l := &load{workload: w, options: options, fail: fail}
	l.meter = meter{o: o, cluster: daemons, arrived: l.countArrivals, expected: o.Records, stuck: l.giveUp}
	if o.Partitioner == selector.Broadcast {
		l.expected *= uint64(o.Consumers)
	}
	l.latencies = newLatencies(o, w, &l.start)
	defer l.closeClients()
	owners, prefix := ledger.Owners(o.routing(), w), "loadtest-"+rand.Text()[:8]
	for i := range o.Exchanges {
		if err := l.addExchange(fmt.Sprint(prefix, "-", i), owners); err != nil {
			return nil, err
		}
	}
	if err := l.awaitClients(ctx); err != nil {
		return nil, err
	}
	return l.run(ctx)
}

func (l *load) addExchange(name string, owners []uint16) error {
	o := l.o
	streams := make([]workload.Stream, o.Producers)
	for i := range streams {
		streams[i] = l.workload.Stream(len(l.producers), o.allProducers())
		if err := l.addProducer(name, i, streams[i]); err != nil {
			return err
		}
	}
	books := ledger.New(ledger.Config{
		Routing: o.routing(), Owners: owners, Streams: streams, WatermarkEvery: o.Watermarks, BarrierEvery: o.Barriers,
		Sample: l.latencies.sample, VerifyAll: o.VerifyAll, OnSample: l.latencies.arrived,
	})
	for i, account := range books.Accounts {
		if err := l.addConsumer(name, i, account); err != nil {
			return err
		}
	}
	l.ledgers = append(l.ledgers, books)
	return nil
}

func (l *load) addProducer(exchange string, index int, s workload.Stream) (err error) {
	o := l.o
	config := client.ProducerConfig{
		Addr: l.cluster.addrs[len(l.producers)%len(l.cluster.addrs)], Exchange: exchange, Index: index,
		Producers: o.Producers, Consumers: o.Consumers, Partitioner: o.Partitioner, KeyType: o.KeyType,
		MaxRecordBytes: max(l.workload.MaxBytes, 1<<20), Options: l.options,
	}
	if o.Partitioner == selector.Custom {
		config.Partition = ledger.Partition
	}
	p := &producer{load: l, name: l.clientName("producer", index), source: workload.NewSource(s), tag: s.Tag}
	if p.client, err = client.NewProducer(config); err == nil {
		l.producers = append(l.producers, p)
	}
	return err
}

func (l *load) addConsumer(exchange string, index int, account *ledger.Account) (err error) {
	c := &consumer{load: l, name: l.clientName("consumer", index), account: account, slow: index < l.o.SlowConsumers}
	if len(l.consumers) == 0 {
		c.freeze = l.o.Freeze
	}
	c.config = client.ConsumerConfig{
		Addrs: l.cluster.addrs, Exchange: exchange, Index: index, Options: l.options,
		OnEvent: func(e client.Event) error { account.Event(e); return nil },
	}
	if c.client, err = client.NewConsumer(c.config); err == nil {
		l.consumers = append(l.consumers, c)
	}
	return err
}

// clientName names a client of the exchange that is being added.
func (l *load) clientName(role string, index int) string {
	if l.o.Exchanges == 1 {
		return fmt.Sprint(role, " ", index)
	}
	return fmt.Sprintf("%s %d of exchange %d", role, index, len(l.ledgers))
}

// awaitClients returns when all are connected, so that connecting is not measured.
func (l *load) awaitClients(ctx context.Context) error {
	// With a context that has ended, a call only reports whether the client has failed.
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for deadline := time.Now().Add(l.o.Patience); ; {
		absent := l.absent()
		for _, p := range l.producers {
			if err := p.client.Flush(ended); refused(err) {
				return fmt.Errorf("%s: %w", p.name, err)
			}
		}
		for _, c := range l.consumers {
			if _, err := c.client.Schema(ended); refused(err) {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		if absent == "" {
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("not connected after %v (see --patience)%s", l.o.Patience, absent)
		}
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

func refused(err error) bool { return err != nil && !errors.Is(err, context.Canceled) }

// absent says what the first few clients that miss somebody are waiting for.
func (l *load) absent() string {
	var lines []string
	add := func(name, missing string) {
		if missing != "" && len(lines) < 8 {
			lines = append(lines, "\n  "+name+" waits for "+missing)
		}
	}
	for _, p := range l.producers {
		add(p.name, p.client.WaitingFor())
	}
	for _, c := range l.consumers {
		add(c.name, c.client.WaitingFor())
	}
	return strings.Join(lines, "")
}

func (l *load) giveUp(err error) { l.fail(fmt.Errorf("%w%s", err, l.absent())) }

func (l *load) countArrivals() (n uint64) {
	for _, c := range l.consumers {
		n += c.account.Arrived()
	}
	return n
}

func (l *load) run(ctx context.Context) (*report.Result, error) {
	if err := l.begin(); err != nil {
		return nil, err
	}
	var clients sync.WaitGroup
	for _, c := range l.consumers {
		goOrFail(&clients, l.fail, func() error { return named(c.name, c.run(ctx)) })
	}
	for _, p := range l.producers {
		goOrFail(&clients, l.fail, func() error { return named(p.name, p.run(ctx)) })
	}
	timeline, err := l.watch(func() error { clients.Wait(); return context.Cause(ctx) })
	result := l.settle()
	result.Timeline = timeline
	return result, cmp.Or(err, l.end(result, timeline[len(timeline)-1].At))
}

func (l *load) settle() *report.Result {
	o := l.o
	r := &report.Result{Mode: "shuffle", ConsumerRecords: make([]uint64, o.Consumers)}
	if o.Idle {
		r.Mode = "idle"
	}
	for e, books := range l.ledgers {
		sent := make([]uint64, o.Producers)
		for i := range sent {
			sent[i] = l.producers[e*o.Producers+i].sent
		}
		r.Add(books.Settle(sent))
		for i, account := range books.Accounts {
			r.ConsumerRecords[i] += account.Arrived()
		}
	}
	r.SetLatency(l.latencies.histogram)
	return r
}

// closeClients closes all at once, since each may wait for a daemon that is gone.
func (l *load) closeClients() {
	var closing sync.WaitGroup
	for _, p := range l.producers {
		closing.Go(func() { p.client.Abort(nil) })
	}
	for _, c := range l.consumers {
		closing.Go(c.client.Close)
	}
	closing.Wait()
}

// goOrFail runs f in the group, and passes its error, if any, to fail.
func goOrFail(group *sync.WaitGroup, fail func(error), f func() error) {
	group.Go(func() {
		if err := f(); err != nil {
			fail(err)
		}
	})
}

func named(name string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
