package session_test

import (
	"fmt"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session/fetch"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// fetcher is a reader of a stored exchange and its daemons, whose addresses are a and b.
type fetcher struct {
	rig
	*fetch.Reader
	shape frame.Declaration // what the daemons declare, unless it is zero
	a, b  *daemon
}

const fetcherBuffer = 400

// newFetcher reads the only channel of an exchange.
func newFetcher(t *testing.T, producers, daemons int) *fetcher {
	return rangeFetcher(t, shape(producers, 1), 0, 0, daemons)
}

func rangeFetcher(t *testing.T, d frame.Declaration, first, last, daemons int) *fetcher {
	f := &fetcher{rig: newRig(t), shape: d}
	h := f.greeting(nil)
	h.Consumer, h.Position.Index = true, first
	f.Reader = fetch.New(f.now, h, last, fetcherBuffer, f.driver().Notify)
	f.tick = f.Tick
	f.resolve([][]string{{"a"}, {"b"}}[:daemons]...)
	f.a, f.b = f.daemons[0], f.daemons[min(1, daemons-1)]
	return f
}

// busyFetcher has asked its only daemon for fetchable(0), fetchable(1) and so on.
func busyFetcher(t *testing.T, producers int) *fetcher {
	f := newFetcher(t, producers, 1)
	f.offer(f.a, fetchables(producers)...)
	f.a.hears("read *")
	return f
}

// fetchable is a sound attempt, whose incarnation is 10 more than its producer.
func fetchable(producer uint64) wire.Attempt {
	return wire.Attempt{Producer: producer, Incarnation: 10 + producer, Digest: 100 + producer, Records: 5}
}

func fetchables(producers int) (all []wire.Attempt) {
	for producer := range uint64(producers) {
		all = append(all, fetchable(producer))
	}
	return all
}

// fetchableTwin is another attempt with the same records, whose incarnation is 20 more.
func fetchableTwin(producer uint64) wire.Attempt {
	a := fetchable(producer)
	a.Incarnation += 10
	return a
}

func unfetchable(producer uint64) wire.Attempt {
	a := fetchable(producer)
	a.Fault = frame.Errorf(frame.CodeMissing, "its fault")
	return a
}

func (f *fetcher) resolve(names ...[]string) (added []*daemon) {
	for _, s := range f.SetAddrs(names) {
		added = append(added, f.drive(&s.Link))
	}
	f.settle()
	return added
}

// offer has a daemon take a connection and answer its List. It does not check what the reader
// asks for next.
func (f *fetcher) offer(d *daemon, attempts ...wire.Attempt) {
	f.t.Helper()
	f.beginOffer(d, attempts...)
	d.say(wire.TypeListed)
}

// beginOffer is offer without the Listed.
func (f *fetcher) beginOffer(d *daemon, attempts ...wire.Attempt) {
	f.t.Helper()
	d.connect()
	check.Lines(f.t, d.heard[:min(1, len(d.heard))], "list")
	if d.heard = d.heard[1:]; f.shape.Consumers > 0 {
		d.tell(frame.TypeDeclaration, f.shape)
	}
	for _, a := range attempts {
		d.tell(wire.TypeAttempt, a)
	}
}

// fetchedBlock's body is plain text, since a reader does not look inside.
func fetchedBlock(a wire.Attempt, channel int, body string) wire.Block {
	return wire.Block{Channel: channel, Count: 1, Producer: a.Producer, Incarnation: a.Incarnation, Body: []byte(body)}
}

// serve sends a block of channel 0 for each body.
func (f *fetcher) serve(d *daemon, a wire.Attempt, bodies ...string) {
	f.t.Helper()
	for _, body := range bodies {
		d.tell(frame.TypeData, fetchedBlock(a, 0, body))
	}
}

// conclude sends the Outcome of an attempt, with its fault if it has one.
func (f *fetcher) conclude(d *daemon, a wire.Attempt, blocks uint64) {
	f.t.Helper()
	d.tell(wire.TypeOutcome, wire.Outcome{Producer: a.Producer, Blocks: blocks, Fault: a.Fault})
}

// reads makes one call for each pattern. A block is written as producer>channel:body.
func (f *fetcher) reads(patterns ...string) {
	f.t.Helper()
	var got []string
	for range patterns {
		switch b, err := f.Next(); {
		case err != nil:
			got = append(got, err.Error())
		case b.Count == 0:
			got = append(got, "empty")
		default:
			got = append(got, fmt.Sprintf("%d>%d:%s", b.Producer, b.Channel, transcript.Value(b.Body)))
		}
	}
	check.Lines(f.t, got, patterns...)
}

// fetchLine describes a Read. "read 0-2 1#11+3" asks for channels 0 to 2 of producer 1's
// incarnation 11, after 3 blocks.
func fetchLine(t *testing.T, payload []byte) string {
	q, err := wire.ParseRead(payload)
	check.Equal(t, err, nil)
	line := fmt.Sprintf("read %d-%d", q.First, q.Last)
	for _, w := range q.Wanted {
		if line += fmt.Sprintf(" %d#%d", w.Producer, w.Incarnation); w.Skip > 0 {
			line += fmt.Sprint("+", w.Skip)
		}
	}
	return line
}
