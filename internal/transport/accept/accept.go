// Package accept takes a daemon's connections from its listeners to its event loops. It
// does the TLS handshake, reads the Hello and checks the token, all off the loops.
package accept

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/internal/transport/loop"
)

// Config is the part of a daemon's that concerns new connections.
type Config struct {
	Token            string
	TLS              *tls.Config
	HandshakeTimeout time.Duration
	MaxConnections   int
	NoSharedMemory   bool
	LoopFor          func(exchange string) *loop.Loop
	Log              zerolog.Logger
	// Divert is offered each client before its loop is, on a goroutine of its own. If it returns
	// true, it has served the client and closed it.
	Divert func(loop.Client) bool
}

// Acceptor serves any number of listeners.
type Acceptor struct {
	Config
	Connections atomic.Int64  // that are open, and past their Hello
	Refused     atomic.Uint64 // before they reached a loop

	life     context.Context
	lobby    lobby
	refusals zerolog.Logger // sampled, since strangers decide how many there are
	workers  sync.WaitGroup
}

// New returns an acceptor that works until life ends and its listeners are closed.
func New(life context.Context, c Config) *Acceptor {
	a := &Acceptor{Config: c, life: life, refusals: c.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Second})}
	a.lobby.init()
	return a
}

// Serve accepts from l in the background.
func (a *Acceptor) Serve(l net.Listener) { a.workers.Go(func() { a.accept(l) }) }

// Wait returns when no more connections will be given to a loop.
func (a *Acceptor) Wait() { a.workers.Wait() }

func (a *Acceptor) accept(l net.Listener) {
	for warned := (time.Time{}); a.life.Err() == nil; {
		c, err := l.Accept()
		if err == nil {
			a.lobby.enter(c)
			a.workers.Go(func() { a.greet(c) })
			continue
		}
		// Most likely descriptors have run out. Clients wait in the backlog meanwhile.
		if a.life.Err() == nil && time.Since(warned) > 10*time.Second {
			warned = time.Now()
			a.Log.Warn().Err(err).Msg("cannot accept connections for now; if descriptors have run out, raise ulimit -n")
		}
		select {
		case <-a.life.Done():
		case <-time.After(20 * time.Millisecond):
		}
	}
}
