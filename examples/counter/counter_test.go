package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
)

const partitions = 8

var (
	faults = flag.Int("faults", 8, "how many TestCountsStayExactUnderFaults injects")
	seed   = flag.Uint64("seed", 1, "for their order, and the keys")
)

// site is a daemon and a producer, with the database that the test's counters share.
type site struct {
	t        *testing.T
	addr, db string
	daemon   *process
	store    *store
	producer *client.Producer
	random   *rand.Rand
	sent     map[string]int64
	total    int64
}

func newSite(t *testing.T) *site {
	t.Parallel()
	dir, err := os.MkdirTemp("", "counter") // short enough for a socket
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s := &site{t: t, addr: "unix:" + filepath.Join(dir, "daemon"), db: filepath.Join(dir, "counts?.db"), random: rand.New(rand.NewPCG(*seed, 0)), sent: map[string]int64{}}
	s.daemon = start(t, "daemon", s.addr)
	s.store, err = openStore(s.db, "clicks", "")
	check(t, err)
	t.Cleanup(func() { s.store.Close() })
	s.producer, err = client.NewProducer(client.ProducerConfig{Addr: s.addr, Exchange: "clicks", Consumers: partitions})
	check(t, err)
	t.Cleanup(func() { s.producer.Abort(nil) })
	return s
}

func (s *site) restartDaemon() {
	s.daemon.kill()
	s.daemon = start(s.t, "daemon", s.addr)
}

func (s *site) patience() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *site) send(records int) {
	ctx := s.patience()
	for range records {
		key := fmt.Sprint("key-", s.random.IntN(200))
		check(s.t, s.producer.Send(ctx, []byte(key), nil))
		s.sent[key]++
		s.total++
	}
}

func (s *site) await(what string, condition func() bool) {
	s.t.Helper()
	for ctx := s.patience(); !condition(); time.Sleep(2 * time.Millisecond) {
		if ctx.Err() != nil || s.t.Failed() {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) counted() (n int64) {
	check(s.t, s.store.QueryRow(`SELECT coalesce(sum(count), 0) FROM counts`).Scan(&n))
	return n
}

// awaitProgress returns when some of the records just sent have been counted.
func (s *site) awaitProgress(records int) {
	before := s.counted()
	s.send(records)
	s.await("more is counted", func() bool { return s.counted() > before })
}

// finish ends the input, and compares every count once the counters have ended.
func (s *site) finish(counters ...*process) {
	check(s.t, s.producer.Close(s.patience()))
	for _, c := range counters {
		s.await("the counters have ended", c.ended)
	}
	rows, err := s.store.Query(`SELECT key, count FROM counts`)
	check(s.t, err)
	got := map[string]int64{}
	for rows.Next() {
		var key string
		var n int64
		check(s.t, rows.Scan(&key, &n))
		got[key] = n
	}
	if check(s.t, rows.Err()); !maps.Equal(got, s.sent) {
		s.t.Errorf("the counts differ from what was sent: %d records in all, of %d (seed %d)", s.counted(), s.total, *seed)
	}
}

// join starts a counter, and waits until it has a partition.
func (s *site) join() *process {
	c := start(s.t, "counter", "-addr", s.addr, "-db", s.db, "-member-timeout", "500ms")
	s.await("the counter has a partition", func() bool { return c.said("took partition") })
	return c
}

// Nothing is confirmed here while the counter commits, since its daemon has stopped.
func TestCommittedRecordsAreNotCountedAgain(t *testing.T) {
	s := newSite(t)
	first := s.join()
	s.whileCommitWaits(first, s.daemon.freeze)
	before := s.total - blockedRecords
	s.await("the commit is through", func() bool { return s.counted() > before })
	first.kill()
	s.restartDaemon()
	s.finish(s.join())
}

func TestFrozenCounterCannotWriteWhenItWakes(t *testing.T) {
	s := newSite(t)
	frozen := s.join()
	s.whileCommitWaits(frozen, frozen.freeze)
	second := s.join()
	check(t, s.producer.Flush(s.patience()))
	frozen.signal(syscall.SIGCONT)
	s.await("the store has refused the frozen counter", func() bool { return frozen.said("has a later owner") })
	s.awaitProgress(1000)
	s.finish(frozen, second)
}

func TestNothingIsConfirmedAfterAWriteFails(t *testing.T) {
	s := newSite(t)
	_, err := s.store.Exec(`CREATE TRIGGER broken BEFORE INSERT ON counts BEGIN SELECT raise(ABORT, 'no room'); END`)
	check(t, err)
	s.send(1000)
	if err := run(s.db, client.ConsumerConfig{Addrs: []string{s.addr}, Exchange: "clicks"}); err == nil || !strings.Contains(err.Error(), "no room") {
		t.Fatalf("got %v, want the database's error", err)
	}
	_, err = s.store.Exec(`DROP TRIGGER broken`)
	check(t, err)
	s.finish(s.join())
}

const blockedRecords = 1000

// whileCommitWaits calls f when the only counter has counted records, and waits for the database.
func (s *site) whileCommitWaits(c *process, f func()) {
	s.send(1000)
	check(s.t, s.producer.Flush(s.patience()))
	lock, err := s.store.Begin()
	check(s.t, err)
	s.send(blockedRecords)
	s.await("the counter commits", c.writing)
	f()
	check(s.t, lock.Rollback())
}

func TestCountsStayExactUnderFaults(t *testing.T) {
	s := newSite(t)
	counters := []*process{s.join(), s.join()}
	replace := func(end func(*process)) {
		i := s.random.IntN(len(counters))
		end(counters[i])
		counters = append(slices.Delete(counters, i, i+1), s.join())
	}
	kinds := []func(){
		func() { replace((*process).kill) },
		func() { replace(func(c *process) { c.signal(syscall.SIGTERM); s.await("it has left", c.ended) }) },
		s.restartDaemon,
		func() { replace(func(c *process) { c.kill(); s.restartDaemon() }) },
	}
	for range (*faults + len(kinds) - 1) / len(kinds) {
		for _, i := range s.random.Perm(len(kinds)) {
			s.awaitProgress(20_000)
			kinds[i]()
		}
	}
	s.finish(counters...)
}
