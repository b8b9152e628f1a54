package subpartition

import (
	"bytes"
	"testing"

	"github.com/shuffled-dev/shuffled/memseg"
)

func newPartition(t *testing.T, c Config) (*Partition, *memseg.LocalPool) {
	pool, err := memseg.NewPool(64 * memseg.SegmentBytes)
	if err != nil {
		t.Fatal(err)
	}
	local := pool.NewLocal()
	local.Require(c.SlackBytes()+4*memseg.SegmentBytes, 0)
	p := New(c, local)
	t.Cleanup(func() {
		p.Close()
		local.Close() // panics if a segment is still out
		_ = pool.Close()
	})
	return p, local
}

func TestViewSendsRewindsAndConfirms(t *testing.T) {
	p, _ := newPartition(t, Config{Channels: 2})
	data := bytes.Repeat([]byte("0123456789"), 5000)
	p.Logs[1].Append(data)
	v := &p.Views[1]
	if got := bytes.Join(v.Next(nil, v.Backlog()), nil); !bytes.Equal(got, data) || p.Views[0].Backlog() != 0 {
		t.Fatal("want the bytes in their own channel only")
	}
	v.Sent(40_000)
	v.Confirm(32_763)
	peeked := make([]byte, 10) // across two segments
	if v.Peek(peeked, 0); string(peeked) != "3456789012" || v.Backlog() != 10_000 || v.Unconfirmed() != 17_237 {
		t.Fatalf("peeked %q with backlog %d and %d unconfirmed", peeked, v.Backlog(), v.Unconfirmed())
	}
	if v.Rewind(); v.Backlog() != 17_237 {
		t.Fatalf("backlog %d after a rewind", v.Backlog())
	}
	if v.Confirm(17_000); v.Backlog() != 237 {
		t.Fatalf("backlog %d after confirming past the cursor", v.Backlog())
	}
}

func TestBroadcastIsStoredOnceUntilTheSlowestConfirms(t *testing.T) {
	p, local := newPartition(t, Config{Channels: 3, Broadcast: true})
	p.Logs[0].Append(make([]byte, 2*memseg.SegmentBytes))
	for i := range p.Views {
		if _, inUse := local.Size(); inUse != 2*memseg.SegmentBytes || p.Views[i].Backlog() != inUse {
			t.Fatalf("%d bytes in use before view %d confirms", inUse, i)
		}
		p.Views[i].Confirm(2 * memseg.SegmentBytes)
	}
	if _, inUse := local.Size(); inUse != 0 {
		t.Fatalf("%d bytes in use at the end", inUse)
	}
}

func TestOnlyABoundedPartitionHasItsOwnLimit(t *testing.T) {
	for unbounded, segments := range map[bool]int{false: 2*3 + 4, true: 32} {
		_, local := newPartition(t, Config{Channels: 2, BuffersPerChannel: 3, FloatingBuffers: 4, Unbounded: unbounded})
		if got := local.Borrow(1 << 30); got != segments*memseg.SegmentBytes {
			t.Errorf("unbounded %v: borrowed %d", unbounded, got)
		}
	}
}
