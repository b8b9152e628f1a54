package session_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
)

func TestAProducerFrozenPastItsGraceDoesNotReplay(t *testing.T) {
	now := time.Unix(0, 0)
	p := produce.New(now, "a", testHello(), 1, noDriver)
	p.SetHooks(noHooks)
	connect(t, &p.Link, now)
	if err := p.Append(0, nil, []byte("once")); err != nil {
		t.Fatal(err)
	}
	now = now.Add(testHello().Grace + time.Millisecond) // it wakes, and reconnects before its next tick
	p.Down(now, io.EOF)
	connect(t, &p.Link, now)
	_ = deliver(&p.Link, now, frame.TypeCredit, frame.AppendNumbers(nil, 0, 1<<20)[frame.HeaderBytes:])
	if out := p.Output(now, nil); len(out) > 0 || !errors.Is(p.Err(), session.ErrUnavailable) {
		t.Fatalf("it wrote %q, with error %v", out, p.Err())
	}
}
