package exchange

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// script turns a fuzzer's bytes into choices. When they run out, every choice is 0.
type script []byte

func (s *script) take(n int) []byte {
	n = min(n, len(*s))
	b := (*s)[:n]
	*s = (*s)[n:]
	return b
}

func (s *script) below(n int) int {
	if b := s.take(1); len(b) > 0 {
		return int(b[0]) % n
	}
	return 0
}

func (s *script) position() frame.Position {
	flags := s.below(256)
	return frame.Position{
		Incarnation: uint64(1 + s.below(8)), Index: s.below(3), Started: int64(s.below(3)), Next: uint64(s.below(8) / 2),
		Replace: flags&1 != 0, Ended: flags&6 == 6, Done: flags&24 == 24, Barrier: uint64(flags >> 7), Resolved: uint64(flags >> 5 & 3),
	}
}

func (s *script) hello() wire.Hello {
	flags := s.below(256)
	h := frame.Hello{
		Consumer: flags&1 != 0, Resume: flags&2 != 0, Manual: flags&4 != 0, Features: frame.Features(flags >> 3 & 3), Exchange: string(rune('a' + flags>>7)),
		Timeout: time.Second, Grace: 2 * time.Second, Position: s.position(), Finished: frame.Set{byte(s.below(32) >> 2 & s.below(8))},
	}
	h.Sent = h.Position.Next + uint64(s.below(3))
	shape := s.below(256)
	h.Declaration = frame.Declaration{Partitioner: uint8(shape & 7), Producers: shape >> 3 & 3, Consumers: 1 + shape>>5%3, KeyGroups: 8, MaxRecordBytes: 100_000}
	if flags = s.below(256); flags&1 == 0 {
		return wire.Hello{Hello: h}
	}
	h.Features |= wire.FeatureRuns
	return wire.Hello{
		Hello: h, Run: []string{"", "", "", "r"}[flags>>1&3], Fresh: flags&24 == 24, Unanswered: flags&32 != 0, Cancel: flags == 255, Age: time.Duration(s.below(4)) * time.Second,
		Met:     []wire.Met{{Index: s.below(3), Incarnation: uint64(s.below(9))}}[:flags>>6&1],
		History: wire.History{EndedAt: int64(s.below(4) - 2), Finished: []uint64{uint64(s.below(32))}, Failed: []uint64{uint64(s.below(32))}},
	}
}

// frame is mostly well-formed, since that is what reaches the logic behind the decoders.
func (s *script) frame(l *Link) []byte {
	kind := frame.Type(s.below(24))
	switch p, _ := l.peer.(*producer); {
	case kind > frame.TypeConfirm && p != nil:
		b := frame.Batch{Kind: frame.Kind(s.below(12) / 2), Seq: p.retention.Received(), Body: binary.LittleEndian.AppendUint64(nil, uint64(s.below(4)))}
		if b.Kind == frame.KindRecords || s.below(2) == 0 {
			b.Kind, b.Count = frame.KindRecords, 1+s.below(3)
			b.Body = bytes.Repeat(frame.AppendRecord(s.take(s.below(4)/3*2), s.take(1), make([]byte, s.below(256)*s.below(4)*128)), b.Count)
		}
		f := append(make([]byte, frame.HeaderBytes+frame.BatchHeaderBytes), b.Body...)
		b.PutHeader(f[frame.HeaderBytes:])
		frame.Seal(f, frame.TypeBatch, false)
		return f
	case kind > frame.TypeConfirm:
		return frame.Append(nil, frame.TypeConfirm, s.position())
	case kind == frame.TypeHeartbeat || kind == frame.TypeCredit || kind == frame.TypeBacklog || kind == frame.TypeRelease:
		return frame.AppendNumbers(nil, kind, uint64(s.below(256))<<s.below(64), 1<<s.below(64))
	case kind == frame.TypeDone:
		return frame.Append(nil, kind, frame.Set(s.take(1)))
	case kind == frame.TypeClose:
		return frame.Append(nil, kind, &frame.Error{Code: []frame.Code{0, 1, 1, 2, 15, 16, 18}[s.below(7)], Retry: s.below(2) == 0})
	}
	f := append(make([]byte, frame.HeaderBytes), s.take(s.below(80))...)
	frame.Seal(f, kind, false)
	return f
}

// sink takes a number of bytes and then blocks.
type sink struct{ room int }

func (c *sink) Close() {}

func (c *sink) Writev(slices [][]byte) (n int) {
	for _, s := range slices {
		n += len(s)
	}
	n = min(n, c.room)
	c.room -= n
	return n
}

// FuzzConnections lets clients say anything in any order. Nothing may panic, the books
// must balance after every step, and once the clients are gone the pool must be full.
func FuzzConnections(f *testing.F) { fuzzHub(f, (*script).hello, (*script).frame) }

func fuzzHub(f *testing.F, hello func(*script) wire.Hello, frame func(*script, *Link) []byte) {
	for seed := range uint64(200) {
		random, b := rand.New(rand.NewPCG(seed, 0)), make([]byte, 400)
		for i := range b {
			b[i] = byte(random.Uint32()) & []byte{0xff, 0x17, 0x09}[seed%3]
		}
		f.Add(b)
	}
	pool, err := memseg.NewPool(2 << 20)
	if err != nil {
		f.Fatal(err)
	}
	defer pool.Close()
	f.Fuzz(func(t *testing.T, input []byte) {
		s, now := script(input), time.Unix(0, 0)
		hub := NewHub(&Shared{Pool: pool, MaxExchanges: 2, FloatingBuffers: 4, SampleKeys: true, BufferTimeout: time.Duration(s.below(2))})
		defer hub.Close(now)
		var links [6]*Link
		var sinks [6]*sink
		for len(s) > 0 {
			i, action := s.below(len(links)), s.below(16)
			switch l := links[i]; {
			case l == nil || l.peer == nil:
				if l != nil {
					l.Released()
				}
				sinks[i] = &sink{room: 100 << s.below(16)}
				links[i] = hub.Attach(now, sinks[i], hello(&s), s.below(2)<<16)
			case action == 15:
				l.Closed(now)
			case action == 14:
				now = now.Add(time.Duration(s.below(16)) * 100 * time.Millisecond)
				hub.Tick(now)
			case action == 13:
				sinks[i].room += 10 << s.below(16)
				l.Writable()
			default:
				b := frame(&s, l)
				cut := len(b) * s.below(5) / 4 % (len(b) + 1)
				l.Receive(now, b[:cut])
				if action != 12 { // or leave it half sent
					l.Receive(now, b[cut:])
				}
			}
			if action%4 != 3 {
				hub.Flush(now)
			}
			hub.Status(now)
			if err := hub.Audit(); err != nil {
				t.Fatal(err)
			}
		}
		for range 5 {
			now = now.Add(time.Minute)
			hub.Tick(now)
		}
		for _, l := range links {
			if l != nil {
				l.Released()
			}
		}
		if stats := pool.Stats(); stats.Free() != stats.Total || stats.InUse != 0 || len(hub.runs)+len(hub.byName) != 0 {
			t.Fatalf("with every client gone, %d runs hold %+v", len(hub.runs), stats)
		}
	})
}
