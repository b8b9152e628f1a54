package route_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

// drained returns what each channel has been given since the last call.
func (f *fixture) drained() (all [][]byte) {
	for i := range f.Views {
		v := &f.Views[i]
		all = append(all, bytes.Join(v.Next(nil, v.Backlog()), nil))
		v.Confirm(v.Backlog())
	}
	return all
}

func mixedBatch(random *rand.Rand, p selector.Partitioner, k selector.KeyType) (b frame.Batch) {
	valueBits := 4 + 12*random.IntN(2) // both ways of reading it
	for b.Count = 0; b.Count == 0 || len(b.Body) < 40<<10 && random.IntN(200) > 0; b.Count++ {
		size := func(bits int) []byte {
			return bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(1<<random.IntN(bits)))
		}
		key := size(9)
		if k.Width() > 0 {
			key = bytes.Repeat([]byte{byte(b.Count)}, k.Width())
		}
		if p == selector.Custom {
			b.Body = append(b.Body, byte(random.IntN(consumers)), 0)
		}
		b.Body = frame.AppendRecord(b.Body, key, size(valueBits))
	}
	return b
}

func TestSharedRoutingGivesTheSameLogsOrLeavesNoTrace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, p := range []selector.Partitioner{selector.Hash, selector.Rebalance, selector.Broadcast, selector.Custom} {
		for _, k := range []selector.KeyType{selector.String, selector.Int64} {
			plain, shared := newFixture(t, p, k, 1<<20), newFixture(t, p, k, 1<<20)
			for range 100 {
				b := mixedBatch(random, p, k)
				if _, _, err := shared.RouteShared(shared.Logs, &shared.source, b, func() bool { return false }); !errors.Is(err, route.ErrChanged) {
					t.Fatal(err)
				}
				want, _, err := plain.Route(plain.Logs, &plain.source, b)
				check.Equal(t, err, nil)
				got, _, err := shared.RouteShared(shared.Logs, &shared.source, b, func() bool { return true })
				if err != nil || !slices.Equal(got, want) || !slices.EqualFunc(shared.drained(), plain.drained(), bytes.Equal) {
					t.Fatalf("%v with %v keys: got %v and %v, want %v and the same logs", p, k, got, err, want)
				}
			}
		}
	}
}

// A log that lies elsewhere asks for each segment, which lets the test write to the batch in mid-copy.
func TestLengthsThatChangeDuringRoutingDoNotReachTheLogs(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	f := newFixture(t, selector.Hash, selector.Int64, 1<<20)
	var b frame.Batch
	for i := range f.Logs {
		f.Logs[i].Move(func(int, int) *[32 << 10]byte {
			for at := range b.Body {
				b.Body[at] = 0xff
			}
			return new([32 << 10]byte)
		})
	}
	spoiled := 0
	for range 300 {
		b = mixedBatch(random, selector.Hash, selector.Int64)
		_, _, err := f.RouteShared(f.Logs, &f.source, b, func() bool { return true })
		if b.Body[0] == 0xff {
			spoiled++
		}
		if errors.Is(err, route.ErrChanged) {
			b.Count, err = 0, nil
		}
		check.Equal(t, err, nil)
		records := 0
		for _, log := range f.drained() {
			for _, body, _, _ := frame.ParseRun(log); len(body) > 0; records++ {
				key, value, end := frame.ParseRecord(body)
				if end == 0 || value-key != 8 {
					t.Fatalf("a record starts with %x", body[:min(8, len(body))])
				}
				body = body[end:]
			}
		}
		check.Equal(t, records, b.Count)
	}
	if spoiled < 30 {
		t.Errorf("only %d batches were written to", spoiled)
	}
}

func TestAKeyThatChangesItsWidthDuringRoutingDoesNotReachTheLogs(t *testing.T) {
	f := newFixture(t, selector.Hash, selector.Int64, 1<<20)
	b := frame.Batch{Count: 1, Body: frame.AppendRecord(nil, make([]byte, 8), make([]byte, 1000))}
	for i := range f.Logs {
		f.Logs[i].Move(func(int, int) *[32 << 10]byte {
			copy(b.Body, frame.AppendRecord(nil, make([]byte, 4), make([]byte, 1004)))
			return new([32 << 10]byte)
		})
	}
	_, _, err := f.RouteShared(f.Logs, &f.source, b, func() bool { return true })
	check.Equal(t, errors.Is(err, route.ErrChanged), true)
	check.Prints(t, f.drained(), "[[] [] [] [] []]")
}

func TestALongSharedBatchOfShortRecordsIsRoutedWhole(t *testing.T) {
	f := newFixture(t, selector.Broadcast, selector.String, 1<<20)
	b := frame.Batch{Count: 4000, Body: bytes.Repeat(frame.AppendRecord(nil, nil, make([]byte, 100)), 4000)}
	_, _, err := f.RouteShared(f.Logs, &f.source, b, func() bool { return true })
	check.Equal(t, err, nil)
	check.Equal(t, bytes.Equal(f.drain(0)[frame.RunHeaderBytes:], b.Body), true)
}
