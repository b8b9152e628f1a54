package session_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

var (
	testDeclaration = frame.Declaration{Producers: 2, Consumers: 1, KeyGroups: 1, MaxRecordBytes: 100}
	noDriver        = session.Driver{Notify: func() {}, Hurry: func() {}}
	noHooks         = session.Hooks{Wake: func() {}, Cut: func() {}}
)

func testHello() wire.Hello {
	return wire.Hello{Hello: frame.Hello{Exchange: "x", Timeout: time.Second, Grace: 2 * time.Second, Position: frame.Position{Incarnation: 1}, Declaration: testDeclaration}}
}

func newConsumer(now time.Time, hello wire.Hello) *consume.Consumer {
	hello.Consumer = true
	return consume.New(now, hello, 1, noDriver)
}

func deliver(l *session.Link, now time.Time, t frame.Type, payload []byte) error {
	b := buffers.Get(len(payload))
	copy(b.B, payload)
	return l.Receive(now, t, b)
}

func connect(t testing.TB, l *session.Link, now time.Time) {
	l.Open(now, 0)
	if err := deliver(l, now, frame.TypeWelcome, frame.Welcome{}.Append(nil)); err != nil && !session.Final(err) {
		t.Fatal(err)
	}
}

// step is one entry of a fuzz input: a frame type, a length, and that much payload.
func step(t frame.Type, payload []byte) []byte {
	return append([]byte{byte(t), byte(len(payload))}, payload...)
}

func fragmentStep(kind frame.Kind, count int, incarnation, seq uint64, body []byte) []byte {
	header := make([]byte, frame.RunHeaderBytes)
	frame.Run{Kind: kind, Count: count, Length: len(body), Incarnation: incarnation, Seq: seq}.Put(header)
	return step(frame.TypeData, append(header, body...))
}

// FuzzDaemonFrames lets a daemon say anything to a producer and a consumer. Neither may
// panic or spin, and once the daemon has gone quiet both must come to an end.
func FuzzDaemonFrames(f *testing.F) {
	one := []byte{1, 0, 0, 0, 0, 0, 0, 0}
	seed := step(frame.TypeDeclaration, testDeclaration.Append(nil))
	for i := range uint64(2) {
		seed = append(seed, step(frame.TypeProducer, frame.Producer{Position: frame.Position{Incarnation: 1 + i, Index: int(i)}, Local: true}.Append(nil))...)
		seed = append(seed, fragmentStep(frame.KindRecords, 1, 1+i, 0, frame.AppendRecord(nil, one, one))...)
		for seq, kind := range []frame.Kind{frame.KindWatermark, frame.KindBarrier, frame.KindIdle, frame.KindEnd} {
			f.Add(seed)
			seed = append(seed, fragmentStep(kind, 0, 1+i, uint64(1+seq), one)...)
		}
	}
	f.Add(seed)
	f.Add(append(append(step(frame.TypeCredit, []byte{0, 0, 1, 0, 0, 0, 0, 0}), step(frame.TypeConfirmed, append(one, one...))...),
		step(frame.TypeConsumers, frame.Consumers{Finished: frame.Set{1}}.Append(nil))...))

	f.Fuzz(func(t *testing.T, input []byte) {
		now := time.Unix(0, 0)
		p, c := produce.New(now, "a", testHello(), 1, noDriver), newConsumer(now, testHello())
		sources := c.SetAddrs([][]string{{"a"}, {"b"}})
		links := []*session.Link{&p.Link, &sources[0].Link, &sources[1].Link}
		for _, l := range links {
			l.SetHooks(noHooks)
			connect(t, l, now)
		}
		if err := errors.Join(p.Append(0, one, one), p.Event(frame.KindBarrier, 1), p.Event(frame.KindEnd, 0)); err != nil {
			t.Fatal(err)
		}
		for len(input) >= 2 {
			choice, payload := input[0], input[2:min(len(input), 2+int(input[1]))]
			input = input[2+len(payload):]
			for _, l := range []*session.Link{links[0], links[1+choice>>7]} {
				if l.Output(now, nil); l.Retired() {
					continue
				}
				if err := deliver(l, now, frame.Type(choice&31), payload); err != nil && (l != links[0] || choice&64 != 0) {
					if l.Down(now, err); !l.Retired() {
						connect(t, l, now)
					}
				}
			}
			for choice&32 == 0 {
				if !c.AtHand() {
					if _, err := c.Advance(func() time.Time { return now }); err != nil {
						break
					}
				} else if c.TakeOne() == nil && !c.Decode() {
					c.Reject(now, frame.CodeMalformed)
				}
				c.Confirm()
			}
		}
		for _, l := range links {
			l.Down(now, io.EOF)
		}
		now = now.Add(100 * 24 * time.Hour)
		p.Tick(now)
		c.Close(now)
		c.Tick(now.Add(time.Hour))
		if !p.Retired() || p.Err() == nil && !p.Succeeded() || !c.Gone() {
			t.Fatalf("producer retired %v with %v; consumer gone %v", p.Retired(), p.Err(), c.Gone())
		}
	})
}
