package session_test

import (
	"errors"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// A daemon that has yet to be heard may have an attempt that conflicts, or the only sound one.
func TestFetchingStartsOnlyWhenEveryDaemonHasListedItsAttempts(t *testing.T) {
	for name, delay := range map[string]func(*fetcher){
		"unreachable":       func(f *fetcher) { f.b.cut(); f.offer(f.a, fetchable(0)); f.beginOffer(f.b) },
		"still listing":     func(f *fetcher) { f.beginOffer(f.b); f.offer(f.a, fetchable(0)) },
		"listing once more": func(f *fetcher) { f.offer(f.b); f.b.cut(); f.beginOffer(f.b); f.offer(f.a, fetchable(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFetcher(t, 1, 2)
			delay(f)
			f.pass(tick)
			f.a.hears()
			f.b.say(wire.TypeListed)
			f.a.hears("read 0-0 0#10")
			f.b.hears()
		})
	}
}

func TestFetchingStartsOnlyWhenEveryNameHasAnAddressAndEachHasBeenTried(t *testing.T) {
	f := newFetcher(t, 1, 1)
	f.resolve([]string{"a"}, nil)
	f.offer(f.a, fetchable(0))
	f.a.hears()
	added := f.resolve([]string{"a"}, []string{"b", "b6"})
	f.offer(added[0])
	f.a.hears()
	added[1].cut()
	f.a.hears("read 0-0 0#10")
}

func TestFetchingStartsAsSoonAsTheLastProducerCommitsAndOnlyOnce(t *testing.T) {
	f := newFetcher(t, 2, 1)
	f.offer(f.a, fetchable(1))
	f.a.hears()
	f.wasNotified(false)
	f.a.tell(wire.TypeAttempt, fetchable(0))
	f.a.hears("read 0-0 0#10 1#11")
	f.wasNotified(true) // the schema is known

	f.conclude(f.a, fetchable(0), 0)
	f.pass(tick)
	f.conclude(f.a, fetchable(1), 0)
	f.a.hears()
	f.reads("EOF")
}

func TestFetchingStartsWithinATickWhenManyProducersCommitAtOnce(t *testing.T) {
	f := newFetcher(t, 100, 1)
	f.offer(f.a)
	for _, a := range fetchables(100) {
		f.a.tell(wire.TypeAttempt, a)
	}
	f.pass(tick)
	f.a.hears("read 0-0 0#10 * 99#109")
}

func TestFetchersOfDifferentChannelsStartOnDifferentProducers(t *testing.T) {
	for channel, want := range []string{"read 0-0 0#10 1#11 2#12", "read 1-1 1#11 2#12 0#10", "read 2-2 2#12 0#10 1#11", "read 3-3 0#10 1#11 2#12"} {
		f := rangeFetcher(t, shape(3, 4), channel, channel, 1)
		f.offer(f.a, fetchables(3)...)
		f.a.hears(want)
	}
}

func TestAFetcherNeedsOnlyTheProducersWiredToItsChannels(t *testing.T) {
	d := shape(5, 5)
	d.Partitioner = uint8(selector.Forward)
	f := rangeFetcher(t, d, 2, 3, 1)
	f.offer(f.a, unfetchable(1), fetchable(2), fetchable(3))
	f.a.hears("read 2-3 2#12 3#13")
}

func TestAFetchersRangeMustBeDeclared(t *testing.T) {
	f := rangeFetcher(t, shape(1, 3), 1, 3, 1)
	f.offer(f.a, fetchable(0))
	f.reads("invalid: consumer index 3 is out of range*")
}

func TestAFetcherTakesTheHeaderOfWhicheverDaemonHasOne(t *testing.T) {
	for _, headers := range [][2]string{{"", "id"}, {"id", ""}} {
		f := newFetcher(t, 2, 2)
		for i, d := range f.daemons {
			f.shape.CSVHeader, f.shape.Schema = true, headers[i]
			f.offer(d, fetchable(uint64(i)))
		}
		schema, known := f.Schema()
		check.Prints(t, []any{schema, known}, "[id true]")
	}
}

func TestAFetcherReadsOneSoundAttemptOfAProducerThatWasStoredTwice(t *testing.T) {
	f := newFetcher(t, 2, 2)
	f.offer(f.a, fetchable(0), unfetchable(1))
	f.offer(f.b, fetchableTwin(0), fetchableTwin(1))
	f.a.hears("read 0-0 0#10")
	f.b.hears("read 0-0 1#21")
}

func TestAFetcherRefusesAProducerThatWasStoredTwiceWithDifferentData(t *testing.T) {
	f := newFetcher(t, 1, 2)
	f.offer(f.a, fetchable(0))
	f.offer(f.b, wire.Attempt{Incarnation: 20, Digest: 7, Records: 6})
	f.reads("conflict: producer 0 * at the daemons a (5 records) and b (6 records)*")
}

func TestAFetcherNamesEveryProducerThatMustBeStoredAgain(t *testing.T) {
	f := newFetcher(t, 4, 1)
	f.offer(f.a, fetchable(0), unfetchable(1), unfetchable(3)) // it does not wait for producer 2
	f.reads("* without storing producers 1, 3 again: daemon at a: missing*its fault")
	check.Prints(t, []bool{errors.Is(f.Err(), frame.CodeDamaged), errors.Is(f.Err(), frame.CodeMissing)}, "[true true]")
}

func TestAFetcherNamesTheDamagedProducersWhenNoDeclarationCanBeRead(t *testing.T) {
	f := rangeFetcher(t, frame.Declaration{}, 0, 0, 2)
	f.offer(f.a, unfetchable(selector.MaxKeyGroups-1))
	f.offer(f.b, unfetchable(2), unfetchable(selector.MaxKeyGroups-1), unfetchable(selector.MaxKeyGroups)) // the last is no index
	f.reads("* without storing producers 2, 32767 again: daemon at b: *")
}
