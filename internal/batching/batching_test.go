package batching

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestBatchesGrowWithTheFanOutWithinTheRecordAndBufferLimits(t *testing.T) {
	size := func(p selector.Partitioner, consumers, maxRecord, buffer int) int {
		return BatchBytes(frame.Declaration{Partitioner: uint8(p), Consumers: consumers, MaxRecordBytes: maxRecord}, buffer)
	}
	const plenty = 64 << 20
	least := size(selector.Hash, 1, 1, 1)
	check.Equal(t, least, frame.HeaderBytes+frame.BatchHeaderBytes+frame.MaxBatchBytes)
	check.Equal(t, size(selector.Hash, 1, plenty, plenty), least)
	check.Equal(t, size(selector.Broadcast, 1000, plenty, plenty), least)
	check.Equal(t, size(selector.Hash, 1000, 2*least, plenty), 2*least)
	check.Equal(t, size(selector.Hash, 1000, 2*least-1, plenty), least)
	check.Equal(t, size(selector.Hash, 1000, plenty, 4*least), least)
	check.Equal(t, ProducerBufferBytes(1000) > ProducerBufferBytes(1), true)
}

func TestDataFramesStartAtOneFragmentAndAreBounded(t *testing.T) {
	check.Prints(t, []int{DataFrameBytes(0), DataFrameBytes(100)}, "[0 100]")
	check.Equal(t, DataFrameBytes(1<<40), DataFrameBytes(1<<30))
}

func TestOnlyALoneTrickleOrAFloodIsFlushedAtOnce(t *testing.T) {
	check.Prints(t, []bool{FlushAtOnce(10, false), FlushAtOnce(10, true), FlushAtOnce(16<<10, false), FlushAtOnce(ReadBytes, true)}, "[true false false true]")
}

func TestFreedMemoryIsWorthTellingOnceItIsAFairShare(t *testing.T) {
	check.Prints(t, []bool{WorthTelling(1, 1000), WorthTelling(1000, 1000), WorthTelling(0, 0)}, "[false true true]")
}

var start = time.Unix(1000, 0)

func TestATrickleOrANarrowExchangeIsNotHeld(t *testing.T) {
	var h Hold
	check.Equal(t, h.Extend(start, frame.MaxBatchBytes/2, 1000, 0), false)
	check.Equal(t, h.Extend(start, frame.MaxBatchBytes, 19, 0), false)
	check.Equal(t, h.Holds(1), false)
	check.Equal(t, h.Extend(start, frame.MaxBatchBytes, 20, 0), true)
}

func TestABufferTimeoutRunsFromTheFirstBatch(t *testing.T) {
	var h Hold
	check.Equal(t, h.Extend(start, 1, 1000, time.Millisecond), true)
	check.Equal(t, h.Extend(start.Add(1), 1, 1000, time.Millisecond), false)
	check.Prints(t, []bool{h.Holds(fullFrameBytes - 1), h.Holds(fullFrameBytes)}, "[true false]")
	check.Equal(t, h.Expire(start), time.Millisecond)
	check.Equal(t, h.Expire(start.Add(time.Millisecond)), 0)
	check.Equal(t, h.Holds(1), false)
}

func TestFullBatchesProlongAHoldOnlyUpToItsLimit(t *testing.T) {
	const consumers, longest = 80, 80 * holdPerConsumer
	var h Hold
	for passed := time.Duration(0); passed < longest; passed += longest / 16 {
		now := start.Add(passed)
		check.Equal(t, h.Extend(now, frame.MaxBatchBytes, consumers, 0), passed == 0)
		check.Equal(t, h.Expire(now), min(longest/8, longest-passed))
	}
}

func TestFullBatchesDoNotShortenABufferTimeout(t *testing.T) {
	var h Hold
	h.Extend(start, frame.MaxBatchBytes, 80, time.Second)
	check.Equal(t, h.Expire(start), time.Second)
}

func TestAWindowIsTwiceWhatTheFastestRoundTripCarries(t *testing.T) {
	const batch, least, buffer, roundTrip = 1000, windowBatches * 1000, 1_000_000, 50 * time.Millisecond
	w, now := NewWindow(batch, buffer), start
	flow := func(bytes int, took time.Duration) int { // for long enough to be measured
		for range 4 {
			now = now.Add(took)
			w.Confirmed(now, bytes, took)
		}
		return w.Bytes()
	}
	check.Equal(t, w.Bytes(), least)
	check.Equal(t, flow(100_000, roundTrip), 200_000)
	check.Equal(t, flow(100_000, 2*roundTrip), 100_000) // the rest of that time is a queue
	check.Equal(t, flow(1, roundTrip), least)
	check.Equal(t, flow(buffer, roundTrip), buffer)
	w.Reconnected()
	check.Equal(t, flow(100_000, 2*roundTrip), 200_000)
	small := NewWindow(batch, batch)
	check.Equal(t, small.Bytes(), batch)
}
