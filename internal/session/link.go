// Package session is the client's protocol logic: credit, retention, replay,
// deduplication and the merging of events. It has no sockets, goroutines or clock, so
// the simulator drives the very code that the client package does.
//
// A driver serializes all calls on a [Producer] or [Consumer] and its links.
package session

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
)

// ErrUnavailable means that no daemon could be reached within the grace period.
var ErrUnavailable = errors.New("daemon unavailable")

// ErrClosed is the result of using a client after it was closed or aborted.
var ErrClosed = errors.New("client is closed")

const (
	// maxTick is the longest that a session goes without looking at its timers.
	maxTick = 250 * time.Millisecond
	// farewellTime is how long a client that is leaving tries to say so.
	farewellTime = 2 * time.Second

	minBackoff = 5 * time.Millisecond
	maxBackoff = time.Second
)

// Hooks let a session act on its driver. They must not block or call back.
type Hooks struct {
	Wake func() // there is output
	Cut  func() // close the connection, or stop waiting to make one
}

// role is what a link is for: a producer, or one of a consumer's sources.
type role interface {
	hello() frame.Hello
	welcome(now time.Time, w frame.Welcome) error
	// receive owns payload if it returns true.
	receive(now time.Time, t frame.Type, payload *buffers.Buffer) (kept bool, err error)
	// output queues control frames on the link, and appends batches to dst.
	output(now time.Time, dst [][]byte) [][]byte
	// down is told why a connection ended or could not be made. A final reason has
	// retired the link.
	down(now time.Time, why error, wasUp bool)
}

type phase uint8

const (
	phaseDown phase = iota
	phaseGreeting
	phaseUp
	phaseLeft // the client has sent Close, and waits for the daemon's
)

// Link is a client's connection to one daemon, across reconnects. Its driver loops:
// dial, Open, then Receive and Output until either fails, then Down.
type Link struct {
	Addr string
	// Heard is set by the driver, without the lock, whenever bytes arrive.
	Heard atomic.Bool

	role     role
	hooks    Hooks
	timeout  time.Duration
	phase    phase
	features frame.Features
	welcomed bool // ever
	retired  bool // for good

	queued, writing  []byte
	awake            bool // the driver will call Output again unprompted
	heardAt, spokeAt time.Time

	cutFor   error // why the session cut the connection
	lastErr  error
	failures int       // since the last Welcome
	leaveBy  time.Time // set once the client is leaving
	farewell *frame.Error
}

// SetHooks must be called before anything else.
func (l *Link) SetHooks(h Hooks) { l.hooks = h }

// Retired reports whether the link has no further use.
func (l *Link) Retired() bool { return l.retired }

// Features returns those that the daemon accepted.
func (l *Link) Features() frame.Features { return l.features }

// Open starts a connection and returns its Hello frame.
func (l *Link) Open(now time.Time, features frame.Features) []byte {
	l.phase, l.queued, l.awake, l.spokeAt, l.cutFor = phaseGreeting, l.queued[:0], false, now, nil
	h := l.role.hello()
	h.Features, h.Resume = h.Features|features, l.welcomed
	return frame.Append(nil, frame.TypeHello, h)
}

// Receive handles one frame and takes over payload. An error ends the connection.
func (l *Link) Receive(now time.Time, t frame.Type, payload *buffers.Buffer) (err error) {
	kept := false
	switch {
	case l.retired:
		err = ErrClosed
	case t == frame.TypeClose:
		err = frame.ParseError(payload.B)
	case l.phase == phaseGreeting && t == frame.TypeWelcome:
		err = l.welcome(now, payload.B)
	case l.phase == phaseLeft:
	case l.phase != phaseUp:
		err = unexpected(t)
	case t == frame.TypeHeartbeat:
		// Answering at once lets a daemon with many idle clients hear them all in one
		// waking, instead of one each.
		l.heartbeat()
	default:
		kept, err = l.role.receive(now, t, payload)
	}
	if !kept {
		payload.Free()
	}
	return err
}

func unexpected(t frame.Type) error {
	return frame.Errorf(frame.CodeMalformed, "the daemon sent an unexpected frame of type %d", t)
}

func (l *Link) welcome(now time.Time, payload []byte) error {
	w, err := frame.ParseWelcome(payload)
	if err != nil {
		return err
	}
	l.phase, l.features = phaseUp, w.Features
	err = l.role.welcome(now, w)
	l.welcomed, l.failures, l.lastErr, l.heardAt = true, 0, nil, now
	l.wake()
	return err
}

func (l *Link) heartbeat() {
	if len(l.queued) == 0 {
		l.sendNumbers(frame.TypeHeartbeat)
	}
}

func (l *Link) sendNumbers(t frame.Type, numbers ...uint64) {
	l.queued = frame.AppendNumbers(l.queued, t, numbers...)
	l.wake()
}

func (l *Link) wake() {
	if !l.awake && l.phase == phaseUp {
		l.awake = true
		l.hooks.Wake()
	}
}

// Output appends what to write next to dst, which must be empty. The bytes are the
// driver's until it calls Output or Down again. Once Output returns nothing, the driver
// waits for the Wake hook.
func (l *Link) Output(now time.Time, dst [][]byte) [][]byte {
	if l.phase != phaseUp {
		return dst
	}
	l.awake = true
	dst = l.role.output(now, dst)
	if l.farewell != nil {
		l.queued = frame.Append(l.queued, frame.TypeClose, l.farewell)
	}
	if len(l.queued) > 0 { // after the batches, which a Backlog or Waiting frame refers to
		l.queued, l.writing = l.writing[:0], l.queued
		dst = append(dst, l.writing)
	}
	if l.farewell != nil {
		l.phase = phaseLeft
	}
	if l.awake = len(dst) > 0; l.awake {
		l.spokeAt = now
	}
	return dst
}

// Down ends a connection, or an attempt at one. It returns how long to wait before the
// next, unless the link is now retired.
func (l *Link) Down(now time.Time, why error) time.Duration {
	if l.cutFor != nil {
		why, l.cutFor = l.cutFor, nil
	}
	was := l.phase
	l.phase, l.lastErr = phaseDown, why
	if Final(why) || !l.leaveBy.IsZero() && was == phaseDown {
		l.retired = true
	}
	l.role.down(now, why, was >= phaseUp)
	l.failures++
	return min(minBackoff<<min(l.failures-1, 10), maxBackoff, l.timeout/2)
}

// Final reports whether connecting again cannot cure err.
func Final(err error) bool {
	e, ok := errors.AsType[*frame.Error](err)
	return ok && !e.Retry
}

func (l *Link) tick(now time.Time) {
	if l.Heard.Swap(false) && l.phase >= phaseUp {
		l.heardAt = now
	}
	switch {
	case l.retired:
	case !l.leaveBy.IsZero() && now.After(l.leaveBy):
		l.retire()
	case l.phase == phaseGreeting && now.Sub(l.spokeAt) > l.timeout, l.phase >= phaseUp && now.Sub(l.heardAt) > l.timeout:
		l.cutFor = frame.Retryf(frame.CodeTimeout, "the daemon was silent for %v", l.timeout)
		l.hooks.Cut()
	case l.phase == phaseUp && now.Sub(l.spokeAt) > l.timeout/2:
		l.heartbeat()
	}
}

// leave sends word, if there is one, and retires the link when the daemon has had its
// own last word or time is up.
func (l *Link) leave(now time.Time, word *frame.Error) {
	if l.leaveBy.IsZero() {
		l.leaveBy, l.farewell = now.Add(min(farewellTime, l.timeout)), word
		l.wake()
	}
	if l.phase == phaseDown && l.failures > 1 {
		l.retire() // the daemon is not there to be told
	}
}

func (l *Link) retire() {
	l.retired = true
	l.hooks.Cut()
}

// describe names the daemon and why it is not connected.
func (l *Link) describe() string {
	if l.lastErr == nil {
		return "the daemon at " + l.Addr
	}
	return fmt.Sprintf("the daemon at %s (%v)", l.Addr, l.lastErr)
}

func tickFor(timeout time.Duration) time.Duration { return min(maxTick, timeout/8) }
