package memseg

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func newPool(t *testing.T, segments int) *Pool {
	return newPoolOn(t, segments, paging{pageBytes: 4 << 10, release: func(b []byte) { clear(b) }})
}

func newPoolOn(t *testing.T, segments int, system paging) *Pool {
	p, err := newPagedPool(segments*SegmentBytes, system)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if s := p.Stats(); s.Free() != s.Total || s.InUse != 0 || len(p.arena.warm)+len(p.arena.cold) != len(p.arena.taken) || len(p.arena.spare) != 0 || p.scratch != 0 || p.borrowers.Load() != 0 {
			t.Errorf("not everything came back: %+v", s)
		}
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return p
}

func local(t *testing.T, p *Pool, segments int) *LocalPool {
	l := p.NewLocal()
	if _, _, ok := l.Require(segments*SegmentBytes, 0); !ok {
		t.Fatal("refused")
	}
	t.Cleanup(l.Close)
	return l
}

func TestRecordsSpanSegmentsAndWaitForEveryReader(t *testing.T) {
	const held = 5 * SegmentBytes
	b := local(t, newPool(t, 7), 7).NewBuilder(2) // held bytes plus two segments
	defer b.Close()
	r := rand.New(rand.NewPCG(1, 2))
	want := make([]byte, 8<<20)
	for i := range want {
		want[i] = byte(r.Uint32())
	}
	var at [2]int
	for min(at[0], at[1]) < len(want) {
		n := min(r.IntN(3*SegmentBytes), len(want)-b.End(), held-(b.End()-min(at[0], at[1])))
		b.Append(want[b.End():][:n])
		reader := &at[r.IntN(2)]
		for to := *reader + r.IntN(b.End()-*reader+1); *reader < to; {
			s := b.Slice(*reader, to)
			if !bytes.Equal(s, want[*reader:][:len(s)]) {
				t.Fatalf("wrong bytes at %d", *reader)
			}
			b.Release(*reader, *reader+len(s))
			*reader += len(s)
		}
	}
}

func TestARefusalSaysWhatWasNeededAndChangesNothing(t *testing.T) {
	p := newPool(t, 10)
	local(t, p, 7)
	before := p.Stats()
	needed, free, ok := p.NewLocal().Require(3*SegmentBytes, 1)
	if ok || needed != 3*SegmentBytes+1 || free != 3*SegmentBytes || p.Stats() != before {
		t.Fatalf("needed %d, free %d, ok %v, %+v", needed, free, ok, p.Stats())
	}
}

func TestHalfIsLentInEqualShares(t *testing.T) {
	p := newPool(t, 16)
	a, b, bounded := local(t, p, 1), local(t, p, 1), local(t, p, 1)
	a.SetMaxBorrow(1 << 30)
	b.SetMaxBorrow(1 << 30)
	bounded.SetMaxBorrow(100)
	if first, second := a.Borrow(1<<30), b.Borrow(1<<30); first != 8*SegmentBytes || second != 0 || a.Limit() != 4*SegmentBytes {
		t.Fatalf("borrowed %d and %d; the first one's limit is %d", first, second, a.Limit())
	}
	a.Repay(8 * SegmentBytes)
	if n := bounded.Borrow(1 << 30); n != 100 {
		t.Fatalf("a bounded pool borrowed %d", n)
	}
}

func TestAskingForNothingTakesNoShare(t *testing.T) {
	for name, ask := range map[string]func(*LocalPool){
		"zero":           func(l *LocalPool) { l.Borrow(0) },
		"less than zero": func(l *LocalPool) { l.Borrow(-1) },
		"not allowed":    func(l *LocalPool) { l.SetMaxBorrow(0); l.Borrow(1) },
		"no longer":      func(l *LocalPool) { l.Borrow(1); l.SetMaxBorrow(0) },
		"withdrawn":      func(l *LocalPool) { l.Borrow(1); l.Repay(0) },
	} {
		p := newPool(t, 16)
		busy, idle := local(t, p, 1), local(t, p, 1)
		busy.SetMaxBorrow(1 << 30)
		idle.SetMaxBorrow(1 << 30)
		all := busy.Borrow(1 << 30)
		if ask(idle); busy.Limit() != all {
			t.Errorf("%s: the other's limit fell from %d to %d", name, all, busy.Limit())
		}
	}
}

func TestChargesAndScratchPushFreeSegmentsOutOfMemory(t *testing.T) {
	p := newPool(t, 8)
	l := local(t, p, 8)
	b := l.NewBuilder(1)
	b.Append(make([]byte, 8*SegmentBytes))
	b.Close()
	scratch, err := l.Scratch(3 * SegmentBytes)
	if err != nil || len(p.arena.warm) != 5 {
		t.Fatalf("%d segments are resident beside scratch space for 3: %v", len(p.arena.warm), err)
	}
	l.FreeScratch(scratch)
	if l.Require(0, 7*SegmentBytes); len(p.arena.warm) != 1 {
		t.Fatalf("%d segments are resident beside a charge for 7", len(p.arena.warm))
	}
}

func TestUseBeyondTheClaimPanics(t *testing.T) {
	l := local(t, newPool(t, 4), 1)
	b := l.NewBuilder(1)
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
		l.inUse -= SegmentBytes // the one that was never taken
		b.Close()
	}()
	b.Append(make([]byte, SegmentBytes+1))
}
