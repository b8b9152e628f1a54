package fetch

import (
	"io"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// A pod that is made again leaves DNS, and comes back with its volume at another address.

func moveTo(r *Reader, addrs ...string) (added *Source) {
	for _, added = range r.SetAddrs([][]string{addrs}) {
		added.SetHooks(session.Hooks{Wake: func() {}, Cut: func() {}})
	}
	return added
}

func TestAReadCarriesOnWhereItsDaemonComesBack(t *testing.T) {
	r, sources := newReader([]string{"old"})
	list(sources[0], 2, 2)
	block := wire.Block{Count: 1, Incarnation: 1}.Append(nil)
	check.Equal(t, receive(sources[0], frame.TypeData, block), nil)
	moved := moveTo(r, "new")
	list(moved, 2, 2)
	sources[0].Down(start, io.EOF)
	r.Tick(start)
	moved.Output(start, nil)
	check.Equal(t, r.WaitingFor(), "")
	check.Equal(t, receive(moved, wire.TypeOutcome, wire.Outcome{Blocks: 1}.Append(nil)), nil)
	check.Equal(t, receive(moved, wire.TypeOutcome, wire.Outcome{Producer: 1}.Append(nil)), nil)
	check.Equal(t, r.finished(), true)
}

func TestAReadNeverCarriesOnInAnotherAttempt(t *testing.T) {
	r, sources := newReader([]string{"old"})
	list(sources[0], 1, 1)
	check.Equal(t, receive(sources[0], frame.TypeData, wire.Block{Count: 1, Incarnation: 1}.Append(nil)), nil)
	moved := moveTo(r, "new")
	list(moved, 1, 0)
	check.Equal(t, receive(moved, wire.TypeAttempt, wire.Attempt{Incarnation: 7}.Append(nil)), nil)
	sources[0].Down(start, io.EOF)
	r.Tick(start.Add(2 * time.Minute))
	check.Prints(t, r.Err(), "daemon unavailable: *at old*")
}

func TestADaemonThatMovesHasTheWholeGraceAfterALongWait(t *testing.T) {
	for _, addrs := range [][]string{nil, {"new"}} {
		r, sources := newReader([]string{"old"})
		list(sources[0], 2, 1)
		later := start.Add(30 * time.Minute)
		r.Tick(later)
		sources[0].Down(later, io.EOF)
		moveTo(r, addrs...)
		r.Tick(later.Add(59 * time.Second))
		check.Equal(t, r.Err(), nil)
		r.Tick(later.Add(61 * time.Second))
		check.Prints(t, r.Err(), "daemon unavailable*")
	}
}
