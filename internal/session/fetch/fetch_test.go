package fetch

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

var start = time.Unix(17e8, 0)

// newReader reads channel 0, through names that stand for those addresses.
func newReader(names ...[]string) (*Reader, []*Source) {
	r := New(start, wire.Hello{Hello: frame.Hello{Consumer: true, Exchange: "x", Timeout: time.Hour, Grace: time.Minute}}, 0, 100, func() {})
	sources := r.SetAddrs(names)
	for _, s := range sources {
		s.SetHooks(session.Hooks{Wake: func() {}, Cut: func() {}})
	}
	return r, sources
}

func receive(s *Source, t frame.Type, payload []byte) error {
	b := buffers.Get(len(payload))
	copy(b.B, payload)
	defer s.Output(start, nil)
	return s.Receive(start, t, b)
}

// list plays a daemon that has so many attempts, of an exchange with so many producers.
func list(s *Source, producers, attempts int) {
	s.Open(start, 0)
	_ = receive(s, frame.TypeWelcome, wire.Welcome{}.Append(nil))
	_ = receive(s, frame.TypeDeclaration, frame.Declaration{Producers: producers, Consumers: 1, KeyGroups: 1, MaxRecordBytes: 100}.Append(nil))
	for i := range uint64(attempts) {
		_ = receive(s, wire.TypeAttempt, wire.Attempt{Producer: i, Incarnation: i + 1}.Append(nil))
	}
	_ = receive(s, wire.TypeListed, nil)
}

func TestEveryNameMustAnswerButNotEveryAddress(t *testing.T) {
	r, sources := newReader([]string{"a", "a6"}, []string{"b"})
	list(sources[0], 1, 1)
	sources[1].Down(start, io.EOF)
	check.Equal(t, r.WaitingFor(), "the daemon at b")
	check.Equal(t, r.planned(), false)
	list(sources[2], 1, 0)
	check.Equal(t, r.planned(), true)
}

func TestAbsentProducersAreAwaitedWithoutLimitAndDaemonsAreNot(t *testing.T) {
	r, sources := newReader([]string{"a"})
	list(sources[0], 3, 1)
	r.Tick(start.Add(30 * time.Minute))
	check.Equal(t, r.WaitingFor(), "producers 1, 2 to finish storing")
	sources[0].Down(start, io.EOF)
	r.Tick(start.Add(31 * time.Minute))
	check.Prints(t, r.Err(), "daemon unavailable: *at a*")
}

func TestMoreProducersThanFitInOneRead(t *testing.T) {
	const producers = wire.MaxWanted + 1
	r, sources := newReader([]string{"a"})
	list(sources[0], producers, producers)
	check.Equal(t, sources[0].asked, wire.MaxWanted)
	for i := range uint64(producers) {
		check.Equal(t, receive(sources[0], wire.TypeOutcome, wire.Outcome{Producer: i}.Append(nil)), nil)
	}
	_, err := r.Next()
	check.Equal(t, err, io.EOF)
}

func TestBlocksThatAreNotTheOnesDueAreRefused(t *testing.T) {
	for i, b := range []wire.Block{{Count: 1, Incarnation: 2}, {Count: 1, Incarnation: 1, Producer: 1}, {Count: 1, Incarnation: 1, Channel: 1}, {Incarnation: 1}} {
		_, sources := newReader([]string{"a"})
		list(sources[0], 1, 1)
		check.Prints(t, fmt.Sprint(i, receive(sources[0], frame.TypeData, b.Append(nil))), "* corrupt frame*")
	}
	_, sources := newReader([]string{"a"})
	list(sources[0], 1, 1)
	check.Prints(t, receive(sources[0], wire.TypeOutcome, wire.Outcome{Blocks: 1}.Append(nil)), "malformed*sent 1 blocks*")
}

func TestAnEnginesExchangeIsRefused(t *testing.T) {
	r, sources := newReader([]string{"a"})
	list(sources[0], 0, 1)
	check.Prints(t, r.Err(), "invalid*without a number of producers*")
}

// FuzzDaemon sends a reader of three producers any two frames. It may not take them for the end.
func FuzzDaemon(f *testing.F) {
	f.Add(true, uint8(frame.TypeData), wire.Block{Count: 1, Incarnation: 1}.Append(nil), uint8(wire.TypeOutcome), wire.Outcome{Fault: frame.Errorf(frame.CodeMissing, "")}.Append(nil))
	f.Add(false, uint8(wire.TypeAttempt), wire.Attempt{Producer: 2}.Append(nil), uint8(wire.TypeListed), []byte{})
	f.Fuzz(func(t *testing.T, planned bool, firstType uint8, first []byte, secondType uint8, second []byte) {
		r, sources := newReader([]string{"a"})
		list(sources[0], 3, map[bool]int{false: 2, true: 3}[planned])
		if receive(sources[0], frame.Type(firstType), first) == nil {
			_ = receive(sources[0], frame.Type(secondType), second)
		}
		r.Tick(start)
		for range 3 {
			if _, err := r.Next(); err == io.EOF { //nolint:errorlint // it is never wrapped
				t.Fatal("two frames ended the input of three producers")
			}
		}
	})
}
