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
	chaos     *chaos // nil without --chaos
	fail      context.CancelCauseFunc

	ledgers   []*ledger.Ledger // by exchange
	producers []*producer      // exchange by exchange
	consumers []*consumer      // likewise
	groups    []*group         // by exchange, in place of consumers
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
	l.meter = meter{o: o, cluster: daemons, arrived: l.countArrivals, expected: o.Records * o.copies(), stuck: l.giveUp}
	l.latencies = newLatencies(o, w, &l.start)
	if o.Chaos {
		l.chaos = newChaos(l)
		defer l.chaos.close()
	}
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
	if err := l.awaitShares(ctx); err != nil {
		return nil, err
	}
	return l.run(ctx)
}

// addProducers adds those of an exchange, and returns its ledger.
func (l *load) addProducers(name string, owners []uint16) (*ledger.Ledger, error) {
	o := l.o
	streams := make([]workload.Stream, o.Producers)
	for i := range streams {
		streams[i] = l.workload.Stream(len(l.producers), o.allProducers())
		if err := l.addProducer(name, i, streams[i]); err != nil {
			return nil, err
		}
	}
	return ledger.New(ledger.Config{
		Routing: o.routing(), Owners: owners, Streams: streams, WatermarkEvery: o.Watermarks, BarrierEvery: o.Barriers,
		Sample: l.latencies.sample, VerifyAll: o.VerifyAll, OnSample: l.latencies.arrived,
	}), nil
}

func (l *load) addExchange(name string, owners []uint16) error {
	books, err := l.addProducers(name, owners)
	if err != nil {
		return err
	}
	defer func() { l.ledgers = append(l.ledgers, books) }()
	if l.o.Members > 0 {
		return l.addGroup(name, books)
	}
	for i, account := range books.Accounts {
		if err := l.addConsumer(name, i, account); err != nil {
			return err
		}
	}
	return nil
}

func (l *load) addProducer(exchange string, index int, s workload.Stream) (err error) {
	o := l.o
	name := l.clientName("producer", index)
	addr, err := l.route(name, len(l.producers)%len(l.cluster.addrs), true)
	if err != nil {
		return err
	}
	config := client.ProducerConfig{
		Addr: addr, Exchange: exchange, Index: index,
		Producers: o.Producers, Consumers: o.Consumers, Partitioner: o.Partitioner, KeyType: o.KeyType,
		MaxRecordBytes: max(l.workload.MaxBytes, 1<<20), Store: o.Store, Options: l.options,
	}
	if o.Partitioner == selector.Custom {
		config.PartitionFunc = ledger.Partition
	}
	p := &producer{load: l, name: name, source: workload.NewSource(s), tag: s.Tag}
	if p.client, err = client.NewProducer(config); err == nil {
		p.calls = o.sendCalls(p.client)
		l.producers = append(l.producers, p)
	}
	return err
}

func (l *load) addConsumer(exchange string, index int, account *ledger.Account) (err error) {
	c := &consumer{load: l, name: l.clientName("consumer", index), exchange: exchange, account: account, slow: index < l.o.SlowConsumers}
	c.configure = func(config *client.ConsumerConfig) {
		config.Index, config.OnEvent = index, func(e client.Event) error { account.Event(e); return nil }
	}
	if len(l.consumers) == 0 {
		c.freeze = l.o.Freeze
	}
	if err = c.connect(); err == nil {
		l.consumers = append(l.consumers, c)
	}
	return err
}

// route returns the address at which a new client reaches a daemon.
func (l *load) route(name string, daemon int, producer bool) (string, error) {
	if l.chaos != nil {
		return l.chaos.route(name, daemon, producer)
	}
	return l.cluster.addr(daemon, producer), nil
}

// routes returns the addresses at which a new consumer reaches every daemon.
func (l *load) routes(name string) (addrs []string, err error) {
	addrs = make([]string, len(l.cluster.addrs))
	for i := range addrs {
		if addrs[i], err = l.route(name, i, false); err != nil {
			return nil, err
		}
	}
	return addrs, nil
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
		for _, c := range l.readers() {
			if _, err := c.present.Load().Schema(ended); refused(err) {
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
	for _, c := range l.readers() {
		add(c.name, c.present.Load().WaitingFor())
	}
	return strings.Join(lines, "")
}

func (l *load) giveUp(err error) { l.fail(fmt.Errorf("%w%s", err, l.absent())) }

func (l *load) countArrivals() (n uint64) {
	for _, books := range l.ledgers {
		for _, account := range books.Accounts {
			n += account.Arrived()
		}
	}
	return n
}

func (l *load) run(ctx context.Context) (*report.Result, error) {
	if err := l.begin(); err != nil {
		return nil, err
	}
	for _, c := range l.readers() {
		c.start(ctx)
	}
	r := &report.Result{Mode: "shuffle"}
	var err, meterErr error
	if l.o.Idle { // closing is work, so it is left out of the measurement
		r.Mode = "idle"
		r.Timeline, _ = l.watch(func() error { return sleep(ctx, l.o.Duration) }) // drive returns ctx's error
		meterErr = l.end(r)
		_, err = l.watch(func() error { return l.drive(ctx) })
		l.settle(r)
	} else {
		r.Timeline, err = l.watch(func() error { return l.drive(ctx) })
		l.settle(r)
		meterErr = l.end(r)
	}
	return r, cmp.Or(err, meterErr)
}

// drive runs the producers and any faults, and returns when every client has stopped.
func (l *load) drive(ctx context.Context) error {
	var producers sync.WaitGroup
	for _, p := range l.producers {
		goOrFail(&producers, l.fail, func() error { return named(p.name, p.run(ctx)) })
	}
	stopChaos := func() {}
	if l.chaos != nil {
		stopChaos = l.chaos.start(ctx)
	}
	producers.Wait()
	stopChaos()
	for _, c := range l.readers() {
		<-c.present.Load().stopped
	}
	return context.Cause(ctx)
}

// settle enters the ledgers' findings in r.
func (l *load) settle(r *report.Result) {
	o := l.o
	if l.chaos != nil {
		r.Mode, r.Injected, r.Disturbances = "chaos", l.chaos.tally(), l.chaos.noted
	}
	if o.Freeze > 0 && time.Since(l.start) > o.FreezeAfter {
		r.Disturbances = append(r.Disturbances, report.Disturbance{At: o.FreezeAfter, Kind: "consumer freezes"})
	}
	r.ConsumerRecords = make([]uint64, o.Consumers)
	l.addTotals(r)
	r.SetLatency(l.latencies.histogram)
}

func (l *load) addTotals(r *report.Result) {
	o := l.o
	for e, books := range l.ledgers {
		sent := make([]uint64, o.Producers)
		for i := range sent {
			sent[i] = l.producers[e*o.Producers+i].sent
		}
		if o.Members > 0 {
			r.Add(l.groups[e].ledger.Settle(sent))
		} else {
			r.Add(books.Settle(sent))
		}
		for i, account := range books.Accounts {
			r.ConsumerRecords[i] += account.Arrived()
		}
	}
}

// closeClients closes all at once, since each may wait for a daemon that is gone.
func (l *load) closeClients() {
	var closing sync.WaitGroup
	for _, p := range l.producers {
		closing.Go(func() { p.client.Abort(nil) })
	}
	for _, c := range l.readers() {
		closing.Go(c.present.Load().Close)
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
