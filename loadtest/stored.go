package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/datadir"
	"github.com/shuffled-dev/shuffled/loadtest/internal/ledger"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
	"github.com/shuffled-dev/shuffled/selector"
)

// minRoundTime is the least that a round sends for, under --duration.
const minRoundTime = 10 * time.Millisecond

// storedLoad is a run with --store. It writes its exchanges, reads them and deletes them. Under
// --chaos it does so in rounds, each with a part of the load, until every fault has happened.
type storedLoad struct {
	meter
	workload *workload.Workload
	options  client.Options
	fail     context.CancelCauseFunc
	owners   []uint16
	prefix   string  // of the exchanges' names
	killer   *killer // with no kills to make, unless under --chaos

	result   *report.Result
	progress atomic.Pointer[func() uint64] // records written plus records read
	timeLeft time.Duration                 // of --duration
}

func runStored(ctx context.Context, o *options, w *workload.Workload) (result *report.Result, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s, err := startStored(o, w, fail)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, s.cluster.stop()) }()
	return s.run(ctx)
}

// startStored starts the daemons, which the caller must stop.
func startStored(o *options, w *workload.Workload, fail context.CancelCauseFunc) (*storedLoad, error) {
	options, certificate, err := clientOptions(o)
	if err != nil {
		return nil, err
	}
	daemons, err := startCluster(o, certificate, fail)
	if err != nil {
		return nil, err
	}
	s := &storedLoad{
		workload: w, options: options, fail: fail, owners: ledger.Owners(o.routing(), w), prefix: "loadtest-" + rand.Text()[:8], timeLeft: o.Duration,
		result: &report.Result{Mode: "store", Stored: &report.Stored{}, ConsumerRecords: make([]uint64, o.Consumers)},
	}
	s.meter = meter{o: o, cluster: daemons, expected: o.Records * (1 + o.copies()), stuck: fail, arrived: func() uint64 { return (*s.progress.Load())() }}
	s.progress.Store(new(func() uint64 { return 0 }))
	s.killer = newKiller(&s.meter)
	if o.Chaos {
		s.result.Injected = &report.Injected{}
	}
	if len(daemons.daemons) > 0 {
		s.result.Stored.DiskBytes, s.result.Stored.StrayFiles = new(int64), new(int)
	}
	return s, nil
}

// copies is how many consumers get each record.
func (o *options) copies() uint64 {
	if o.Partitioner == selector.Broadcast {
		return uint64(o.Consumers)
	}
	return 1
}

func (s *storedLoad) run(ctx context.Context) (r *report.Result, err error) {
	if err := s.begin(); err != nil {
		return nil, err
	}
	r = s.result
	r.Timeline, err = s.watch(func() (err error) {
		for left := 0; left != 1 && err == nil; {
			left = s.roundsLeft()
			err = s.newRound(left).run(ctx)
		}
		return err
	})
	s.killer.enter(r)
	if r.Stored.ReadSec > 0 {
		r.Stored.WriteBytesPerSec, r.Stored.ReadBytesPerSec = float64(r.Bytes/s.o.copies())/r.Stored.WriteSec, float64(r.Bytes)/r.Stored.ReadSec
	}
	used, usageErr := s.cluster.usage()
	if len(s.cluster.daemons) > 0 {
		r.Stored.DaemonPeakOpenFiles = &used.PeakOpenFiles
	}
	return r, cmp.Or(err, usageErr, s.end(r))
}

// roundsLeft counts the next one. Under --chaos the first has no kills, because it shows how
// often a daemon passes each step. Nor has the last, which takes what is left of the load.
func (s *storedLoad) roundsLeft() int {
	if s.o.Chaos && s.result.Stored.Rounds == 0 {
		return s.killer.roundsNeeded() + 2
	}
	return s.killer.roundsNeeded() + 1
}

func (s *storedLoad) newRound(left int) *round {
	r := &round{storedLoad: s, left: left, share: *s.o}
	if s.o.Chaos && s.o.Records > 0 {
		unsent := s.o.Records - min(s.o.Records, s.result.Sent)
		r.share.Records = max(unsent/uint64(left), uint64(s.o.allProducers()))
	} else if s.o.Chaos {
		r.share.Duration = max(s.timeLeft/time.Duration(left), minRoundTime)
		s.timeLeft -= r.share.Duration
	}
	for i := range s.o.Exchanges {
		r.exchanges = append(r.exchanges, fmt.Sprint(s.prefix, "-", s.result.Stored.Rounds, "-", i))
	}
	s.result.Stored.Rounds++
	return r
}

// follow has the meter add what count returns to the progress so far.
func (s *storedLoad) follow(count func() uint64) {
	before := s.arrived()
	s.progress.Store(new(func() uint64 { return before + count() }))
}

// audit fails unless the daemons' directories come to hold just the attempts of these exchanges.
// It waits, because a daemon may answer before it has removed a file.
func (s *storedLoad) audit(ctx context.Context, exchanges []string, when string) error {
	want := make([][]datadir.Attempt, len(s.cluster.addrs))
	for tag := range len(exchanges) * s.o.Producers {
		at := tag % len(want)
		want[at] = append(want[at], datadir.Attempt{Exchange: exchanges[tag/s.o.Producers], Producer: tag % s.o.Producers})
	}
	ctx, cancel := context.WithTimeout(ctx, s.o.Patience/2) // or the meter would speak first
	defer cancel()
	var bytes int64
	for i := range s.cluster.daemons {
		var found datadir.Findings
		var err error
		waitErr := await(ctx, func() bool {
			found, err = datadir.Audit(s.cluster.dataDir(i), want[i])
			return err != nil || len(found.Stray) == 0
		})
		if waitErr != nil && !errors.Is(waitErr, context.DeadlineExceeded) {
			return waitErr
		}
		*s.result.Stored.StrayFiles += len(found.Stray)
		if err = cmp.Or(err, found.Err()); err != nil {
			return fmt.Errorf("the directory of daemon %d, %s: %w", i, when, err)
		}
		bytes += found.Bytes
		*s.result.Stored.DiskBytes = max(*s.result.Stored.DiskBytes, bytes)
	}
	return nil
}
