package memseg_test

import (
	"testing"

	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/memseg"
)

func TestMemoryIsClaimedFilledAndGivenBack(t *testing.T) {
	const segment = memseg.SegmentBytes
	pool, err := memseg.NewPool(16 * segment)
	check.Equal(t, err, nil)
	local := pool.NewLocal()
	_, _, ok := local.Require(4*segment, 7)
	check.Equal(t, ok, true)
	local.SetMaxBorrow(segment)
	check.Equal(t, local.Borrow(2*segment), local.Limit())

	logs := []memseg.BufferBuilder{local.NewBuilder(1), local.NewBuilder(1)}
	logs[1].Append([]byte("<"))
	memseg.Scatter(logs, []byte("abcdef"), []memseg.Piece{{Start: 0, End: 2, Log: 1}, {Start: 2, End: 5, Log: 0}, {Start: 5, End: 6, Log: 1}})
	check.Equal(t, string(logs[0].Slice(0, logs[0].End()))+string(logs[1].Slice(0, logs[1].End())), "cde<abf")
	check.Equal(t, pool.Stats(), memseg.Stats{Total: 16 * segment, Reserved: 4 * segment, Lent: segment, Charged: 7, InUse: 2 * segment})
	check.Equal(t, pool.Stats().Free(), 11*segment-7)

	logs[0].Append(make([]byte, segment))
	logs[0].Release(0, segment)
	scratch, err := local.Scratch(segment)
	check.Equal(t, err, nil)
	local.Repay(segment)
	claimed, inUse := local.Size()
	check.Equal(t, [2]int{claimed, inUse}, [2]int{4 * segment, 3 * segment})

	local.FreeScratch(scratch)
	logs[0].Close()
	logs[1].Close()
	local.Close()
	check.Equal(t, pool.Stats(), memseg.Stats{Total: 16 * segment})
	check.Equal(t, pool.Close(), nil)
}
