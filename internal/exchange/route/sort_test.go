package route_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestSortingGivesEachChannelWhatRoutingDoes(t *testing.T) {
	random, sorter := rand.New(rand.NewPCG(5, 6)), new(route.Sorter)
	for _, p := range []selector.Partitioner{selector.Hash, selector.Rebalance, selector.Rescale, selector.Broadcast, selector.Custom} {
		f := newFixture(t, p, selector.String, 1<<20)
		for range 10 {
			b, shares := mixedBatch(random, p, selector.String), map[int][][]byte{}
			check.Equal(t, nil, sorter.Sort(&f.source, b, func(channel, size int, records []memseg.Piece) {
				check.Equal(t, len(shares[channel]), 0)
				for _, piece := range records {
					check.Equal(t, piece.Log, 0)
					shares[channel] = append(shares[channel], b.Body[piece.Start:piece.End])
				}
				check.Equal(t, size, len(bytes.Join(shares[channel], nil)))
			}))
			if p == selector.Broadcast {
				check.Equal(t, len(shares), 1)
				for channel := range consumers {
					shares[channel] = shares[0]
				}
			}
			f.expect(t, b, shares)
		}
	}
}

func TestNoneOfABadBatchIsSorted(t *testing.T) {
	f := newFixture(t, selector.Rebalance, selector.String, 100)
	b := frame.Batch{Count: 2, Body: frame.AppendRecord(nil, nil, []byte("only one"))}
	err := new(route.Sorter).Sort(&f.source, b, func(int, int, []memseg.Piece) { t.Error("a record was added") })
	check.Prints(t, err, "malformed frame: batch 0 ends inside record 1*")
}
