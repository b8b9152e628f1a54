// Package session is the clients' protocol logic: what producers and consumers share is
// here, and the rest in the packages beneath. It has no sockets, goroutines or clock, so
// the simulator drives the very code that the client package does.
//
// A driver serializes all calls on a producer or consumer and its links.
package session

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	// MaxTick is the longest that a session goes without looking at its timers.
	MaxTick = 250 * time.Millisecond
	// farewellTime is how long a client that is leaving tries to say so.
	farewellTime = 2 * time.Second

	minBackoff  = 5 * time.Millisecond
	waitBackoff = 200 * time.Millisecond // the most, when the daemon has said to wait
	maxBackoff  = time.Second
)

// Driver lets a producer or consumer act on whatever runs it. It must not block or call back.
type Driver struct {
	Notify func() // a call that is blocked may be able to go on
	Hurry  func() // call Tick now, whatever it last returned
}

// Hooks let a link act on its driver. They must not block or call back.
type Hooks struct {
	Wake func() // there is output
	Cut  func() // close the connection, or stop waiting to make one
}

// Role is what a link is for: a producer, or one of a consumer's sources.
type Role interface {
	OnHello() wire.Hello
	OnWelcome(now time.Time, w wire.Welcome) error
	// OnWait is told that the daemon has put the client off for now.
	OnWait(now time.Time, h wire.History)
	// OnFrame owns payload if it returns true.
	OnFrame(now time.Time, t frame.Type, payload *buffers.Buffer) (kept bool, err error)
	// OnOutput queues control frames on the link, and appends batches to dst.
	OnOutput(now time.Time, dst [][]byte) [][]byte
	// OnDown is told why a connection ended or could not be made. A final reason has
	// retired the link.
	OnDown(now time.Time, why error, wasUp bool)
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

	role       Role
	hooks      Hooks
	startAt    time.Time // of the client
	timeout    time.Duration
	phase      phase
	features   frame.Features
	required   frame.Features // by its Hello
	maxBackoff time.Duration
	welcomed   bool // ever
	retired    bool // for good
	notice     wire.Notice

	queued, writing        []byte
	awake                  bool // the driver will call Output again unprompted
	upAt, heardAt, spokeAt time.Time
	thawedAt               time.Time // when the client last found that it had itself been stopped for a timeout

	cutFor    error // why the session cut the connection
	lastErr   error
	attempts  int       // that have ended since the last Welcome
	fruitless int       // and since the last progress
	leaveBy   time.Time // set once the client is leaving
	farewell  *frame.Error
	answered  bool // the daemon has answered the farewell
}

// Init must be called first, and SetHooks next.
func (l *Link) Init(role Role, addr string, startAt time.Time, timeout time.Duration) {
	l.role, l.Addr, l.startAt, l.heardAt, l.timeout = role, addr, startAt, startAt, timeout
	l.maxBackoff = min(maxBackoff, timeout/2)
}

// LimitBackoff shortens the longest pause between attempts to connect.
func (l *Link) LimitBackoff(most time.Duration) { l.maxBackoff = min(l.maxBackoff, most) }

// SetHooks connects the link to its driver.
func (l *Link) SetHooks(h Hooks) { l.hooks = h }

// Retired reports whether the link has no further use.
func (l *Link) Retired() bool { return l.retired }

// Features returns those that the daemon accepted.
func (l *Link) Features() frame.Features { return l.features }

// Open starts a connection and returns its Hello frame.
func (l *Link) Open(now time.Time, features frame.Features) []byte {
	l.phase, l.queued, l.awake, l.spokeAt, l.cutFor = phaseGreeting, l.queued[:0], false, now, nil
	h := l.role.OnHello()
	h.Features, h.Resume, h.Age, l.required = h.Features|features, l.welcomed, now.Sub(l.startAt), h.Required
	return frame.Append(nil, h.Type(), h)
}

// Receive handles one frame and takes over payload. An error ends the connection.
func (l *Link) Receive(now time.Time, t frame.Type, payload *buffers.Buffer) (err error) {
	kept := false
	switch {
	case l.retired:
		err = ErrClosed
	case t == frame.TypeClose:
		err = l.receiveClose(now, wire.ParseClose(payload.B))
	case l.phase == phaseGreeting && t == frame.TypeWelcome:
		err = l.welcome(now, payload.B)
	case l.phase == phaseLeft:
	case l.phase != phaseUp:
		err = Unexpected(t)
	case t == frame.TypeHeartbeat:
		// Answering at once lets a daemon with many idle clients hear them all in one
		// waking, instead of one each.
		l.echo(payload.B)
	case t == wire.TypeNotice:
		l.notice, err = wire.ParseNotice(payload.B)
	default:
		kept, err = l.role.OnFrame(now, t, payload)
	}
	if !kept {
		payload.Free()
	}
	return err
}

func (l *Link) receiveClose(now time.Time, c wire.Close) error {
	switch {
	case l.phase == phaseLeft:
		l.answered = !c.Reason.Retry
	case c.Reason.Code == frame.CodeWait:
		l.heardAt = now
		l.role.OnWait(now, c.History)
	case l.phase == phaseGreeting && l.required != 0:
		return StrictRefusal(l.required, c.Reason)
	}
	return c.Reason
}

func (l *Link) welcome(now time.Time, payload []byte) error {
	w, err := wire.ParseWelcome(payload)
	if err != nil {
		return err
	}
	l.phase, l.features, l.upAt, l.notice = phaseUp, w.Features, now, ""
	err = l.role.OnWelcome(now, w)
	l.welcomed, l.attempts, l.lastErr, l.heardAt = true, 0, nil, now
	l.Wake()
	return err
}

// maxEchoBytes keeps a daemon that sends heartbeats and does not read from filling the queue.
const maxEchoBytes = 64 << 10

func (l *Link) echo(payload []byte) {
	var at uint64
	switch {
	case len(payload) > 0 && frame.ParseNumbers(payload, &at) == nil && len(l.queued) < maxEchoBytes:
		l.SendNumbers(frame.TypeHeartbeat, at)
	case len(l.queued) == 0:
		l.SendNumbers(frame.TypeHeartbeat)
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
	dst = l.role.OnOutput(now, dst)
	if l.farewell != nil {
		l.queued = frame.Append(l.queued, frame.TypeClose, l.farewell)
		l.phase = phaseLeft
	}
	if len(l.queued) > 0 { // after the batches, which a Backlog or Waiting frame refers to
		l.queued, l.writing = l.writing[:0], l.queued
		dst = append(dst, l.writing)
	}
	if l.awake = len(dst) > 0; l.awake {
		l.spokeAt = now
	}
	return dst
}

// Down ends a connection, or an attempt at one. It returns how long to wait before the
// next, unless the link is now retired. That grows until a connection is of some use.
func (l *Link) Down(now time.Time, why error) time.Duration {
	if l.cutFor != nil {
		why, l.cutFor = l.cutFor, nil
	}
	was := l.phase
	l.phase, l.lastErr = phaseDown, why
	l.attempts++
	// A consumer is told to wait for a moment before it joins most runs, and its abort must outlast that.
	aborting := l.farewell != nil && l.farewell.Code == frame.CodeConsumerLost
	if Final(why) || l.Leaving() && (was == phaseDown || l.Waiting() && !aborting) {
		l.retired = true
	}
	if was >= phaseUp && now.Sub(l.upAt) >= min(maxBackoff, l.timeout/2) {
		l.Progressed()
	}
	l.role.OnDown(now, why, was >= phaseUp)
	backoff := min(minBackoff<<min(l.fruitless, 10), l.maxBackoff)
	if l.fruitless++; l.Waiting() {
		return min(backoff, waitBackoff)
	}
	return backoff
}

// The rest is for the link's role.

// Connected reports whether the daemon has welcomed the present connection.
func (l *Link) Connected() bool { return l.phase >= phaseUp }

// Up is Connected, until the client has said its last word.
func (l *Link) Up() bool { return l.phase == phaseUp }

// Idle reports whether no connection is open.
func (l *Link) Idle() bool { return l.phase == phaseDown }

// Welcomed reports whether the daemon has ever welcomed the client.
func (l *Link) Welcomed() bool { return l.welcomed }

// Tried reports whether an attempt to connect has had any result.
func (l *Link) Tried() bool { return l.welcomed || l.attempts > 0 }

// Waiting reports whether the daemon's last answer was to wait.
func (l *Link) Waiting() bool { return errors.Is(l.lastErr, frame.CodeWait) }

// Leaving reports whether Leave has been called.
func (l *Link) Leaving() bool { return !l.leaveBy.IsZero() }

// Answered reports whether the daemon is known to have had the client's last word.
func (l *Link) Answered() bool { return l.answered }

// Quiet reports whether no control frame is waiting to be written.
func (l *Link) Quiet() bool { return len(l.queued) == 0 }

// UpAt is when the daemon last welcomed the client.
func (l *Link) UpAt() time.Time { return l.upAt }

// HeardAt is when the daemon was last heard, as of the last tick.
func (l *Link) HeardAt() time.Time { return l.heardAt }

// HeardSince reports whether the daemon has been heard without a break from t to the last tick.
// Bytes that waited for a client that was frozen do not show that.
func (l *Link) HeardSince(t time.Time) bool {
	return l.Up() && !l.upAt.After(t) && !l.thawedAt.After(t)
}

// Progressed notes that the link has carried something new, which resets the backoff.
func (l *Link) Progressed() { l.fruitless = 0 }

// Queue adds a control frame for the next output, if the link is up.
func Queue[M frame.Message](l *Link, t frame.Type, m M) {
	if l.phase == phaseUp {
		l.queued = frame.Append(l.queued, t, m)
	}
}

// SendNumbers queues a frame of numbers, and wakes the driver.
func (l *Link) SendNumbers(t frame.Type, numbers ...uint64) {
	l.queued = frame.AppendNumbers(l.queued, t, numbers...)
	l.Wake()
}

// Wake has the driver call Output.
func (l *Link) Wake() {
	if !l.awake && l.phase == phaseUp {
		l.awake = true
		l.hooks.Wake()
	}
}

// CheckTimers sends heartbeats, and cuts a connection that is silent.
func (l *Link) CheckTimers(now time.Time) {
	if l.Heard.Swap(false) && l.phase >= phaseUp {
		if now.Sub(l.heardAt) > l.timeout { // or an earlier call would have cut the link
			l.thawedAt = now
		}
		l.heardAt = now
	}
	switch {
	case l.retired:
	case l.Leaving() && now.After(l.leaveBy):
		l.Retire()
	case l.phase == phaseGreeting && now.Sub(l.spokeAt) > l.timeout, l.phase >= phaseUp && now.Sub(l.heardAt) > l.timeout:
		l.cutFor = frame.Retryf(frame.CodeTimeout, "the daemon was silent for %v", l.timeout)
		l.hooks.Cut()
	case l.phase == phaseUp && now.Sub(l.spokeAt) > l.timeout/2:
		l.echo(nil)
	}
}

// Leave sends word, if there is one, and retires the link when the daemon has had its
// own last word or time is up.
func (l *Link) Leave(now time.Time, word *frame.Error) {
	if !l.Leaving() {
		l.leaveBy, l.farewell = now.Add(min(farewellTime, l.timeout)), word
		l.Wake()
	}
	if l.phase == phaseDown && l.attempts > 1 && !l.Waiting() {
		l.Retire() // the daemon is not there to be told
	}
}

// Retire ends the link for good.
func (l *Link) Retire() {
	l.retired = true
	l.hooks.Cut()
}

// Describe names the daemon and why it is not connected.
func (l *Link) Describe() string {
	if l.lastErr == nil {
		return "the daemon at " + l.Addr
	}
	return fmt.Sprintf("the daemon at %s (%v)", l.Addr, l.lastErr)
}

// LastErr is why the link is not connected, or nil.
func (l *Link) LastErr() error { return l.lastErr }

// Explain adds the daemon's notice, if it has one, to a text that says who is absent.
func (l *Link) Explain(absent string) string {
	if absent == "" || l.notice == "" || !l.Connected() {
		return absent
	}
	return fmt.Sprintf("%s (%s)", absent, l.notice)
}

// TickFor is how often a client with that timeout must look at its timers.
func TickFor(timeout time.Duration) time.Duration { return min(MaxTick, timeout/8) }
