// Package loop is the daemon's transport: an event loop that moves bytes and time between
// sockets and one hub. Only this package imports gnet.
package loop

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2"
	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/transport/shm"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Loop is one gnet event loop and the hub that it owns. It only moves bytes and time.
// Each loop is a gnet client of its own, which is how a connection can be given to the
// loop of its exchange.
type Loop struct {
	gnet.BuiltinEventEngine
	hub    *exchange.Hub
	engine *gnet.Client
	anchor net.Conn // gnet names a loop only through a connection on it

	bridges sync.WaitGroup

	mu     sync.RWMutex
	events gnet.EventLoop // nil once stopped

	flushTask      gnet.Runnable
	flushScheduled bool
	flushTimer     *time.Timer
	tickTimer      *time.Timer
	tickEvery      time.Duration
	vectors        stream.Vectors
	rings          shm.Maker
}

// Start starts a loop with an empty hub.
func Start(shared *exchange.Shared) (*Loop, error) {
	l := &Loop{hub: exchange.NewHub(shared), tickEvery: time.Hour}
	l.flushTask = task(func() { l.flushScheduled = false; l.flush(time.Now()) })
	tick := task(l.tick)
	l.flushTimer = time.AfterFunc(time.Hour, func() { l.execute(l.flushTask) })
	l.tickTimer = time.AfterFunc(time.Hour, func() { l.execute(tick) })

	var err error
	l.engine, err = gnet.NewClient(l, gnet.WithNumEventLoop(1), gnet.WithReadBufferCap(batching.ReadBytes), gnet.WithLogger(gnetLog{shared.Log}))
	if err == nil {
		err = l.engine.Start()
	}
	if err != nil {
		return nil, err
	}
	inner, outer, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, l.engine.Stop())
	}
	c, err := l.engine.Enroll(inner)
	if err != nil {
		return nil, errors.Join(err, outer.Close(), l.engine.Stop())
	}
	l.anchor, l.events = outer, c.EventLoop()
	return l, nil
}

func task(f func()) gnet.Runnable {
	return gnet.RunnableFunc(func(context.Context) error { f(); return nil })
}

// execute queues r on the loop, from any goroutine, unless the loop has stopped.
func (l *Loop) execute(r gnet.Runnable) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.events != nil && l.events.Execute(context.Background(), r) == nil
}

// Call runs f on the loop and waits for it. It returns false if the loop has stopped.
func (l *Loop) Call(f func(*exchange.Hub)) bool {
	done := make(chan struct{})
	if !l.execute(task(func() { f(l.hub); close(done) })) {
		return false
	}
	<-done
	return true
}

// Stop closes the hub and every connection. Nothing may be enrolling.
func (l *Loop) Stop() {
	l.mu.Lock()
	events := l.events
	l.events = nil
	l.mu.Unlock()
	done := make(chan struct{})
	if events.Execute(context.Background(), task(func() { l.hub.Close(time.Now()); close(done) })) == nil {
		<-done
	}
	if err := l.engine.Stop(); err != nil {
		l.hub.Log.Error().Err(err).Msg("an event loop did not stop cleanly")
	}
	l.flushTimer.Stop()
	l.tickTimer.Stop()
	l.anchor.Close()
	l.rings.Close()
	l.bridges.Wait()
}

// enroll takes over conn, even when it fails.
func (l *Loop) enroll(conn net.Conn, s *socket) error {
	s.loop = l
	_, err := l.engine.EnrollContext(conn, s)
	if err == nil && s.conn == nil {
		err = errors.New("the event loop did not accept the descriptor")
	}
	if err != nil {
		s.outbox.Close()
		s.onClose()
	}
	return err
}

// OnOpen is for gnet.
func (l *Loop) OnOpen(c gnet.Conn) ([]byte, gnet.Action) {
	if s, ok := c.Context().(*socket); ok {
		s.conn, s.fd = c, c.Fd()
		s.link = l.hub.Attach(time.Now(), s, s.hello, s.layerBytes)
		if s.link.Socket = s.kind; !s.link.UsesOutbox() {
			s.outbox.Close()
		}
		if every := exchange.TickFor(s.hello.Timeout); every < l.tickEvery {
			l.tickEvery = every
			l.tickTimer.Reset(every)
		}
		s.hello = wire.Hello{}
		l.scheduleFlush()
	}
	return nil, gnet.None
}

// OnTraffic is for gnet.
func (l *Loop) OnTraffic(c gnet.Conn) gnet.Action {
	// Taking everything is what keeps this a view of the read buffer: gnet copies once a
	// single byte has been left over.
	b, _ := c.Next(-1)
	now := time.Now()
	if !c.Context().(*socket).receive(now, b) {
		return gnet.Close
	}
	if batching.FlushAtOnce(len(b), l.flushScheduled) {
		l.flush(now)
	} else {
		l.scheduleFlush()
	}
	return gnet.None
}

// OnClose is for gnet.
func (l *Loop) OnClose(c gnet.Conn, _ error) gnet.Action {
	if s, ok := c.Context().(*socket); ok {
		s.release()
		if s.link.Closed(time.Now()); s.tls != nil {
			s.link.Released()
		}
		s.outbox.Close()
		l.scheduleFlush()
	}
	return gnet.None
}

// scheduleFlush arranges one flush after this round of reads.
func (l *Loop) scheduleFlush() {
	if !l.flushScheduled && l.hub.Dirty() {
		l.flushScheduled = l.execute(l.flushTask)
	}
}

func (l *Loop) flush(now time.Time) {
	if again := l.hub.Flush(now); again > 0 {
		l.flushTimer.Reset(again)
	}
}

func (l *Loop) tick() {
	now := time.Now()
	l.tickEvery = l.hub.Tick(now)
	l.tickTimer.Reset(l.tickEvery)
	l.flush(now)
}

// gnetLog keeps gnet's messages off standard output.
type gnetLog struct{ to zerolog.Logger }

func (g gnetLog) Debugf(format string, args ...any) { g.to.Trace().Msgf(format, args...) }
func (g gnetLog) Infof(format string, args ...any)  { g.to.Debug().Msgf(format, args...) }
func (g gnetLog) Warnf(format string, args ...any)  { g.to.Warn().Msgf(format, args...) }
func (g gnetLog) Errorf(format string, args ...any) { g.to.Error().Msgf(format, args...) }
func (g gnetLog) Fatalf(format string, args ...any) { g.to.Error().Msgf(format, args...) }
