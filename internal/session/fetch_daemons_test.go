package session_test

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAFetcherConnectsOnceToEachAddressAndToNoneWhenItIsDone(t *testing.T) {
	f := newFetcher(t, 1, 1)
	check.Equal(t, len(f.resolve([]string{"a", "b"}, []string{"b"})), 1)
	check.Equal(t, f.a.Retired(), false)
	f.Fail(session.ErrClosed)
	check.Equal(t, len(f.resolve([]string{"c"})), 0)
}

func TestAFetcherKeepsAnUnlistedDaemonWhileItIsConnectedOrOwesBlocks(t *testing.T) {
	f := newFetcher(t, 1, 2)
	f.offer(f.a, fetchable(0))
	f.offer(f.b)
	f.resolve(nil, nil)
	check.Prints(t, []bool{f.a.Retired(), f.b.Retired()}, "[false false]")
	f.a.cut()
	f.b.cut()
	f.resolve(nil, nil)
	check.Prints(t, []bool{f.a.Retired(), f.b.Retired()}, "[false true]")
}

func TestAFetcherSaysWhatItIsWaitingFor(t *testing.T) {
	f := rangeFetcher(t, frame.Declaration{}, 0, 0, 1)
	f.Unresolved = "at b (no such host)"
	f.resolve([]string{"a"}, nil)
	check.Equal(t, f.WaitingFor(), "the daemon at a and a daemon at b (no such host)")
	f.resolve([]string{"a"}, []string{"a"})
	f.offer(f.a)
	check.Prints(t, f.WaitingFor(), "a producer to finish storing the exchange (*--store)")
	f.a.tell(frame.TypeDeclaration, shape(2, 1))
	f.a.tell(wire.TypeAttempt, fetchable(0))
	check.Equal(t, f.WaitingFor(), "producer 1 to finish storing")
	f.a.tell(wire.TypeAttempt, fetchable(1))
	check.Equal(t, f.WaitingFor(), "")
}

func TestAFetcherGivesUpOnADaemonOrANameAfterTheGrace(t *testing.T) {
	for want, lose := range map[string]func(*fetcher){
		"the daemon at a (EOF)": func(f *fetcher) { f.a.cut() },
		"a daemon":              func(f *fetcher) { f.resolve(nil) },
	} {
		f := newFetcher(t, 1, 1)
		f.offer(f.a)
		f.pass(time.Second)
		lose(f)
		f.pass(grace)
		f.reads("empty")
		f.pass(1)
		f.reads("daemon unavailable: gave up on " + want + " after 10s")
	}
}

func TestAFetcherCutsASilentDaemonUnlessItIsTooFullToListen(t *testing.T) {
	f := busyFetcher(t, 1)
	f.serve(f.a, fetchable(0), text(fetcherBuffer))
	f.a.silent = true
	f.pass(2 * timeout)
	check.Prints(t, []bool{f.a.open, f.a.heartbeats > 0}, "[true true]")
	f.reads("0>0:*", "empty")
	f.pass(timeout + tick)
	check.Prints(t, f.a.LastErr(), "*the daemon was silent for 4s")
}

func TestTimeThatAFetcherSpendsFullDoesNotCountAgainstTheGrace(t *testing.T) {
	f := busyFetcher(t, 1)
	f.serve(f.a, fetchable(0), text(fetcherBuffer))
	f.a.cut()
	f.pass(2 * grace)
	f.reads("0>0:*", "empty")
	f.pass(grace)
	f.reads("empty")
	f.pass(1)
	f.reads("daemon unavailable*")
}

func TestABlockOrAnOutcomeResetsAFetchersBackoff(t *testing.T) {
	f := busyFetcher(t, 2)
	var waits []time.Duration
	for _, hear := range []func(){
		func() {}, func() {}, func() { f.serve(f.a, fetchable(0), "a") }, func() {}, func() { f.conclude(f.a, fetchable(0), 1) },
	} {
		hear()
		f.a.cut()
		waits = append(waits, f.a.backoff)
		f.offer(f.a, fetchables(2)...)
	}
	check.Prints(t, waits, "[5ms 10ms 5ms 10ms 5ms]")
}
