package session_test

import (
	"errors"
	"io"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestAFetcherDeliversBlocksInOrderAndHangsUpAfterTheLast(t *testing.T) {
	f := newFetcher(t, 2, 2)
	f.offer(f.a, fetchable(0))
	f.offer(f.b, fetchable(1))
	f.notified = false
	f.serve(f.a, fetchable(0), "a", "b")
	f.wasNotified(true)
	f.conclude(f.a, fetchable(0), 2)
	f.reads("0>0:a", "0>0:b", "empty")
	f.serve(f.b, fetchable(1), "c")
	check.Equal(t, f.Gone(), false)

	f.notified = false
	f.conclude(f.b, fetchable(1), 1)
	f.wasNotified(true)
	check.Prints(t, []bool{f.Gone(), f.a.Retired(), f.b.Retired()}, "[true true true]")
	f.reads("1>0:c", "EOF", "EOF")
}

func TestAFetcherHandsOutABroadcastOnceForEachChannelOfItsRange(t *testing.T) {
	d := shape(1, 5)
	d.Partitioner = uint8(selector.Broadcast)
	f := rangeFetcher(t, d, 1, 3, 1)
	f.offer(f.a, fetchable(0))
	for range 3 {
		f.a.hears("read 1-3 0#10")
		f.serve(f.a, fetchable(0), "a")
		f.conclude(f.a, fetchable(0), 1)
	}
	f.reads("0>1:a", "0>2:a", "0>3:a", "EOF")
}

func TestAFetcherReadsAnyOtherRangeInOnePass(t *testing.T) {
	f := rangeFetcher(t, shape(1, 5), 1, 3, 1)
	f.offer(f.a, fetchable(0))
	f.a.tell(frame.TypeData, fetchedBlock(fetchable(0), 3, "a"))
	f.a.tell(frame.TypeData, fetchedBlock(fetchable(0), 1, "b"))
	f.conclude(f.a, fetchable(0), 2)
	f.reads("0>3:a", "0>1:b", "EOF")
}

func TestAFetcherResumesAfterTheBlocksThatHaveArrived(t *testing.T) {
	f := busyFetcher(t, 3)
	f.conclude(f.a, fetchable(0), 0)
	f.serve(f.a, fetchable(1), "a", "b")
	f.a.cut()
	f.offer(f.a, fetchables(3)...)
	f.a.hears("read 0-0 1#11+2 2#12")
	f.serve(f.a, fetchable(1), "c")
	f.conclude(f.a, fetchable(1), 3)
	f.conclude(f.a, fetchable(2), 0)
	f.reads("1>0:a", "1>0:b", "1>0:c", "EOF")
}

func TestAFetcherTurnsToATwinOfADamagedAttemptWhenItsDaemonIsFree(t *testing.T) {
	f := newFetcher(t, 2, 2)
	f.offer(f.a, fetchable(0))
	f.offer(f.b, fetchableTwin(0), fetchable(1))
	f.conclude(f.a, unfetchable(0), 0)
	f.b.hears("read 0-0 1#11")
	f.conclude(f.b, fetchable(1), 0)
	f.b.hears("read 0-0 0#20")
	f.serve(f.b, fetchableTwin(0), "a")
	f.conclude(f.b, fetchableTwin(0), 1)
	f.reads("0>0:a", "EOF")
}

func TestAFetcherTurnsToATwinThatHasTakenTheDamagedAttemptsPlace(t *testing.T) {
	f := busyFetcher(t, 1)
	f.a.tell(wire.TypeAttempt, fetchableTwin(0))
	f.conclude(f.a, unfetchable(0), 0)
	f.a.hears("read 0-0 0#20")
}

func TestAFetcherFailsRatherThanMixTwoAttemptsOrChangeItsData(t *testing.T) {
	for name, before := range map[string]func(*fetcher){
		"there is no other":   func(*fetcher) {},
		"the other differs":   func(f *fetcher) { f.b.tell(wire.TypeAttempt, wire.Attempt{Incarnation: 20, Digest: 7}) },
		"a block has arrived": func(f *fetcher) { f.b.tell(wire.TypeAttempt, fetchableTwin(0)); f.serve(f.a, fetchable(0), "a") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFetcher(t, 1, 2)
			f.offer(f.a, fetchable(0))
			f.offer(f.b)
			before(f)
			f.conclude(f.a, unfetchable(0), 0)
			f.reads("producer 0 of * cannot be read: daemon at a: missing*its fault")
			check.Equal(t, errors.Is(f.Err(), frame.CodeDamaged), true)
			f.b.hears()
		})
	}
}

func TestAFetcherIsFullFromItsLimitUntilHalfHasBeenRead(t *testing.T) {
	f := busyFetcher(t, 1)
	quarter := text(fetcherBuffer/4 - wire.BlockHeaderBytes)
	for range 2 {
		f.serve(f.a, fetchable(0), quarter, quarter, quarter)
		check.Equal(t, f.Full(), false)
		f.serve(f.a, fetchable(0), quarter)
		check.Equal(t, f.Full(), true)
		f.notified = false
		f.reads("0>0:*", "0>0:*") // the application still has the second
		check.Equal(t, f.Full(), true)
		f.reads("0>0:*")
		check.Equal(t, f.Full(), false)
		f.wasNotified(true)
		f.reads("0>0:*", "empty")
		f.wasNotified(false)
	}
}

func TestAFetcherFreesABlockOnceAndOnlyWhenTheApplicationIsDoneWithIt(t *testing.T) {
	f, m := busyFetcher(t, 1), &countedMemory{t: t}
	receive := func(b wire.Block) error {
		payload := m.Get(wire.BlockHeaderBytes + len(b.Body))
		b.Append(payload.B[:0])
		return f.a.Receive(f.now, frame.TypeData, payload)
	}
	check.Equal(t, receive(fetchedBlock(fetchable(0), 0, "a")), nil)
	check.Prints(t, receive(fetchedBlock(fetchable(1), 0, "misplaced")), "corrupt frame*")
	f.reads("0>0:a")
	check.Equal(t, len(m.lent), 1)
	f.reads("empty", "empty")
	check.Equal(t, len(m.lent), 0)
}

func TestADaemonsMistakeOrRefusalFailsAFetcher(t *testing.T) {
	for want, mistake := range map[string]func(*fetcher){
		"malformed frame: * unexpected frame of type 15*": func(f *fetcher) { f.serve(f.a, fetchable(0), "a") },
		"malformed frame: * unexpected frame of type 44*": func(f *fetcher) { f.conclude(f.a, fetchable(0), 0) },
		"malformed frame: Attempt frame ends*":            func(f *fetcher) { f.a.say(wire.TypeAttempt, 0) },
		"cancelled: its reason":                           func(f *fetcher) { f.a.close(frame.CodeCancelled) },
	} {
		f := newFetcher(t, 1, 2)
		f.offer(f.a)
		mistake(f)
		f.wasNotified(true)
		f.reads("daemon at a: " + want)
		check.Prints(t, []bool{f.Gone(), f.b.Retired()}, "[true true]")
	}
}

func TestAFetcherThatHasEverythingIgnoresALateRefusal(t *testing.T) {
	f := newFetcher(t, 1, 2)
	f.offer(f.a, fetchable(0))
	f.offer(f.b)
	f.serve(f.a, fetchable(0), "a")
	f.conclude(f.a, fetchable(0), 1)
	f.b.down(frame.Errorf(frame.CodeCancelled, "too late"))
	f.reads("0>0:a", "EOF")
}

func TestAFailedFetcherDeliversNothingMoreAndKeepsItsFirstError(t *testing.T) {
	f := busyFetcher(t, 1)
	f.serve(f.a, fetchable(0), "a")
	f.Fail(session.ErrClosed)
	f.Fail(io.ErrNoProgress)
	f.reads("client is closed")
}
