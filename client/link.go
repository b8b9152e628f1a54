package client

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/transport"
)

// link moves frames between a session.Link and one connection after another.
type link struct {
	*monitor
	dialer   transport.Dialer
	core     *session.Link
	consumer bool
	shadowed func() bool // whether to put off connecting; called with the lock held
	timeout  time.Duration

	cancel context.CancelFunc // ends the current attempt; guarded by the lock
	wake   chan struct{}
}

// start runs the link until the session retires it. The lock must be held.
func (l *link) start() {
	l.wake = make(chan struct{}, 1)
	l.core.SetHooks(session.Hooks{Wake: func() { signal(l.wake) }, Cut: func() { l.cancel() }})
	ctx := l.nextAttempt()
	l.workers.Go(func() { l.run(ctx) })
}

func (l *link) nextAttempt() (ctx context.Context) {
	ctx, l.cancel = context.WithCancel(l.life)
	return ctx
}

func (l *link) run(ctx context.Context) {
	for {
		err := l.connect(ctx)
		l.mu.Lock()
		l.cancel()
		backoff := l.core.Down(time.Now(), err)
		l.notify()
		ctx = l.nextAttempt()
		for pause := true; pause && !l.core.Retired() && ctx.Err() == nil; pause = l.shadowed != nil && l.shadowed() {
			l.mu.Unlock()
			select {
			case <-ctx.Done():
			case <-time.After(backoff/2 + rand.N(backoff)): // so that clients do not return in step
			}
			l.mu.Lock()
			backoff = l.timeout / 8
		}
		done := l.core.Retired() || l.life.Err() != nil
		if done {
			l.cancel()
		}
		l.mu.Unlock()
		if done {
			return
		}
	}
}

// connect makes one connection and serves it until it fails.
func (l *link) connect(ctx context.Context) error {
	var writer sync.WaitGroup
	ctx, hangUp := context.WithCancel(ctx)
	defer writer.Wait() // Down takes back the buffers that the writer has
	defer hangUp()
	conn, features, err := l.dialer.Dial(ctx, func() { l.core.Heard.Store(true) })
	if err != nil {
		return err
	}
	l.mu.Lock()
	hello := l.core.Open(time.Now(), features)
	l.mu.Unlock()
	_ = conn.Write([][]byte{hello}) // if this fails, so does the read, and with the better reason
	if err := l.receive(conn); err != nil {
		return err
	}
	err = conn.Welcomed(l.core.Features(), l.consumer)
	writer.Go(func() { l.write(ctx, conn) })
	for err == nil {
		err = l.receive(conn)
	}
	return err
}

func (l *link) receive(conn transport.Stream) error {
	t, payload, err := conn.Read()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.core.Receive(time.Now(), t, payload)
}

// write sends whenever the link is idle and the session has something. What the
// application adds during one write becomes the next batch.
func (l *link) write(ctx context.Context, conn transport.Stream) {
	var slices [][]byte
	for {
		l.mu.Lock()
		slices = l.core.Output(time.Now(), slices[:0])
		l.mu.Unlock()
		if len(slices) > 0 {
			if conn.Write(slices) != nil {
				return
			}
			continue
		}
		select {
		case <-l.wake:
		case <-ctx.Done():
			return
		}
	}
}
