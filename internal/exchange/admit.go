package exchange

import (
	"cmp"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Attach answers a Hello that the transport has read and authenticated. If it
// refuses, it writes the reason and closes conn, and the link ignores further calls.
// layerBytes is the memory that TLS and compression take on this connection.
func (h *Hub) Attach(now time.Time, conn transport.Conn, hello wire.Hello, layerBytes int) *Link {
	l := &Link{hub: h, conn: conn, features: hello.Features, timeout: hello.Timeout, heardAt: now, spokeAt: now}
	key := history.Key{Name: hello.Exchange, ID: hello.Run}
	if err := h.admit(now, key, l, hello, layerBytes); err != nil {
		if err.Code != frame.CodeFinished && err.Code != frame.CodeWait && (err.Code != frame.CodeStored || !hello.Consumer) {
			h.totals.Refused++
			h.Log.Warn().Str("exchange", hello.Exchange).Str("client", hello.Label).Err(err).Msg("refused a client")
		}
		if err.Code == frame.CodeNoMemory || err.Code == frame.CodeLimit {
			h.noteRefusal(now, key, err)
		}
		l.end(now, wire.Close{Reason: err, History: h.history(now, key, hello)})
	}
	h.settle(now)
	return l
}

// history is what a client is told of the earlier runs of its name.
func (h *Hub) history(now time.Time, key history.Key, hello wire.Hello) wire.History {
	if e := h.endings.Find(now, key); e != nil && hello.Consumer {
		return e.History
	}
	return wire.History{}
}

func (h *Hub) admit(now time.Time, key history.Key, l *Link, hello wire.Hello, layerBytes int) *frame.Error {
	if err := rules.CheckHello(hello); err != nil {
		return err
	}
	if hello.Cancel {
		return h.cancel(now, key, hello.Label)
	}
	if word := cmp.Or(h.lastWords.Find(hello.Position.Incarnation), h.storedRefusal(key)); word != nil {
		return word
	}
	c := client{id: hello.Position, label: hello.Label, born: now.Add(-hello.Age), runs: hello.Features&wire.FeatureRuns != 0, awaySince: now, heardAt: now}
	if err := h.screen(now, key, &c, hello); err != nil {
		return err
	}
	r := h.find(key)
	if r == nil {
		if r = h.start(now, key); r == nil {
			err := frame.Errorf(frame.CodeLimit, "the daemon already has its limit of %d exchanges: raise --max-exchanges", h.MaxExchanges)
			err.Retry = hello.Resume
			return err
		}
	}
	r.changed() // if it is new and refuses the client, it must go again
	if hello.Resume && !r.knows(hello) && !hello.Consumer {
		r.notePast()
	}
	switch {
	case r.usesEvents && l.features&frame.FeatureEvents == 0:
		return r.eventsRefusal()
	case hello.Member():
		return r.admitMember(now, l, c, hello, layerBytes)
	case hello.Consumer:
		return r.admitConsumer(now, l, c, hello, layerBytes)
	}
	return r.admitProducer(now, l, c, hello, layerBytes)
}

// screen decides whether a client that the run does not know may come in, or start one.
func (h *Hub) screen(now time.Time, key history.Key, c *client, hello wire.Hello) *frame.Error {
	r := h.find(key)
	if r != nil && r.knows(hello) {
		return nil
	}
	if hello.Resume {
		h.demand.Expect(now)
	}
	if e := h.endings.Find(now, key); e != nil && (r == nil || key.ID == "" || e.Partial) {
		if word := e.Answer(now, hello); word != nil {
			if !word.Retry {
				h.lastWords.Add(c.id.Incarnation, word)
			}
			return word
		}
	}
	if r == nil {
		return nil
	}
	err := r.screen(now, c, hello)
	h.settle(now)
	return err
}

func (r *run) knows(hello wire.Hello) bool {
	if !hello.Consumer {
		return r.byIncarnation[hello.Position.Incarnation] != nil
	}
	if hello.Member() {
		return r.member(hello.Position.Incarnation) != nil
	}
	c, _ := r.channelAt(hello.Position.Index)
	return c != nil && c.holder != nil && !c.holder.inGroup() && c.holder.id.Incarnation == hello.Position.Incarnation
}

// layers is the memory for the TLS and compression of one producer's or channel's
// connections. It is claimed for one connection, and kept across disconnects.
type layers struct {
	claimed int // beyond what is claimed ahead for every client
	pinned  int // connections that have not let go of theirs
}

// grow claims memory for shape, and for a connection that needs layerBytes.
func (r *run) grow(now time.Time, shape budget.Shape, of *layers, layerBytes int, admitted bool) *frame.Error {
	more := max(0, layerBytes-r.hub.LayerBytes-of.claimed)
	shape.LayerBytesEach, shape.LayerBytes = r.hub.LayerBytes, shape.LayerBytes+more
	if short := r.claim.Grow(now, shape); short != nil {
		err := short.Refusal(r.String(), shape)
		err.Retry = err.Retry || admitted // others may be about to finish
		return err
	}
	of.claimed += more
	return nil
}

var errReconnected = frame.Retryf(frame.CodeFenced, "the same client has connected again")

// bind makes l the link of a producer or a member, and welcomes it.
func (r *run) bind(now time.Time, l *Link, to peer, of *layers, hello wire.Hello, layerBytes int, w frame.Welcome) *frame.Error {
	c := to.identity()
	c.link.close(now, errReconnected)
	r.grace = max(r.grace, hello.Grace)
	if layerBytes > 0 {
		if of.pinned > 1 || !r.claim.Pin(layerBytes) {
			return frame.Retryf(frame.CodeNoMemory, "this client's earlier connections have yet to give back the memory for their TLS or compression")
		}
		of.pinned++
		l.release = func() {
			of.pinned--
			r.claim.Unpin(layerBytes)
		}
	}
	c.link = l
	l.open(r, to)
	l.share(now, hello.Consumer)
	w.Features, w.Daemon = l.features, r.hub.ID
	send(l, frame.TypeWelcome, wire.Welcome{Welcome: w, History: r.hub.history(now, r.key, hello)})
	if r.notice != (noticeCause{}) {
		r.sendNotice(l)
	}
	r.probe(now, c)
	if r.declared() {
		r.hub.troubles.admitted(r.key)
	}
	return nil
}
