// Package wire is the part of the protocol that is not offered to programs: what the
// runs feature adds to the frame package's messages, and the reader that takes frames off
// a connection. docs/protocol.md describes the format.
package wire

import (
	"encoding/binary"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/fields"
)

// FeatureRuns covers run ids, fresh consumers, cancelling, a consumer's abort, and the
// evidence that tells runs without an id apart.
const FeatureRuns frame.Features = 1 << 4

// The frame types of FeatureRuns.
const (
	// TypeStrictHello is a Hello with required features. A daemon that would ignore them
	// does not know the type either, and so refuses.
	TypeStrictHello frame.Type = 18
	// TypeNotice is a [Notice], from the daemon.
	TypeNotice frame.Type = 19
)

// MaxRunBytes bounds a run id.
const MaxRunBytes = 64

var le = binary.LittleEndian

// Hello is a connection's first frame. The added fields count only with FeatureRuns.
type Hello struct {
	frame.Hello

	Required   frame.Features // without these the daemon must refuse
	Fresh      bool           // a consumer that neither inherits nor displaces
	Unanswered bool           // a consumer that has yet to hear from another of its daemons
	Cancel     bool           // not a client, but a request to end the run
	Age        time.Duration  // since the client started, by its own clock
	Run        string         // the run id, or empty

	// A consumer without a run id passes on what its other daemons have told it.
	Met     []Met
	History History

	MemberTimeout time.Duration // with FeatureGroups: how long the member may be away
	Store         StoreHello    // with FeatureStore
}

// Member reports whether h is that of a group's member.
func (h Hello) Member() bool { return h.Consumer && h.Features&FeatureGroups != 0 }

// Met is a producer that a consumer knows.
type Met struct {
	Index       int
	Incarnation uint64
}

// History is what is known of runs of one name that are over.
type History struct {
	EndedAt  int64    // the latest one's end, in Unix nanoseconds, or 0
	Finished []uint64 // incarnations of the clients of runs that finished
	Failed   []uint64 // and of runs that failed or were cancelled
}

// Type returns the type of h's frame.
func (h Hello) Type() frame.Type {
	if h.Required != 0 {
		return TypeStrictHello
	}
	return frame.TypeHello
}

// Append implements [frame.Message].
func (h Hello) Append(dst []byte) []byte {
	if dst = h.Hello.Append(dst); h.Features&FeatureRuns == 0 {
		return dst
	}
	dst = le.AppendUint32(dst, uint32(h.Required))
	dst = append(dst, fields.Bit(h.Fresh, 1)|fields.Bit(h.Unanswered, 2)|fields.Bit(h.Cancel, 4))
	dst = fields.AppendBytes(le.AppendUint64(dst, uint64(h.Age)), h.Run)
	dst = fields.AppendU16(dst, len(h.Met))
	for _, m := range h.Met {
		dst = le.AppendUint64(fields.AppendU16(dst, m.Index), m.Incarnation)
	}
	if dst = h.History.append(dst); h.Features&FeatureGroups != 0 {
		dst = fields.AppendMillis(dst, h.MemberTimeout)
	}
	if h.Features&FeatureStore != 0 {
		dst = h.Store.append(dst)
	}
	return dst
}

// maxAge keeps times that are worked out from an age within range.
const maxAge = 10 * 365 * 24 * time.Hour

// ParseHello reads a Hello of either type.
func ParseHello(payload []byte) (Hello, error) {
	base, err := frame.ParseHello(payload)
	h := Hello{Hello: base}
	if err != nil {
		return h, err
	}
	r := after(base, payload)
	if h.Features&FeatureRuns == 0 || len(r.Rest) == 0 { // a client may offer every bit, whatever it means
		h.Features &^= FeatureRuns | FeatureGroups | FeatureCheckpoints
		return h, nil
	}
	h.Required = frame.Features(r.U32())
	flags := r.U8()
	h.Fresh, h.Unanswered, h.Cancel = flags&1 != 0, flags&2 != 0, flags&4 != 0
	h.Age, h.Run = time.Duration(min(r.U64(), uint64(maxAge))), r.Text()
	h.Met = list(&r, func() Met { return Met{r.U16(), r.U64()} })
	if h.History = history(&r); h.Features&FeatureGroups != 0 {
		h.MemberTimeout = r.Millis()
	}
	if h.Features&FeatureStore != 0 {
		h.Store = storeHello(&r)
	}
	return h, check(r, "Hello")
}

// Welcome accepts a Hello. With FeatureRuns, a History follows its fields.
type Welcome struct {
	frame.Welcome
	History History
}

// Append implements [frame.Message].
func (w Welcome) Append(dst []byte) []byte {
	if dst = w.Welcome.Append(dst); w.Features&FeatureRuns == 0 {
		return dst
	}
	return w.History.append(dst)
}

// ParseWelcome reads a Welcome.
func ParseWelcome(payload []byte) (Welcome, error) {
	base, err := frame.ParseWelcome(payload)
	if err != nil || base.Features&FeatureRuns == 0 {
		return Welcome{Welcome: base}, err
	}
	r := after(base, payload)
	w := Welcome{base, history(&r)}
	return w, check(r, "Welcome")
}

// Close ends a connection. With [frame.CodeWait], a History follows its fields.
type Close struct {
	Reason  *frame.Error
	History History
}

// Append implements [frame.Message].
func (c Close) Append(dst []byte) []byte {
	if dst = c.Reason.Append(dst); c.Reason.Code != frame.CodeWait {
		return dst
	}
	return c.History.append(dst)
}

// ParseClose reads a Close. If it cannot, the reason says so.
func ParseClose(payload []byte) Close {
	c := Close{Reason: frame.ParseError(payload)}
	if c.Reason.Code == frame.CodeWait {
		r := fields.Reader{Rest: payload}
		r.Fixed(3)
		r.Bytes()
		if c.History = history(&r); r.Short {
			return Close{Reason: short("Close")}
		}
	}
	return c
}

// Notice is what a daemon has to say to a client that is waiting for others. It replaces
// the last one, and may be empty.
type Notice string

// Append implements [frame.Message].
func (n Notice) Append(dst []byte) []byte { return fields.AppendMessage(dst, string(n)) }

// ParseNotice reads a Notice.
func ParseNotice(payload []byte) (Notice, error) {
	r := fields.Reader{Rest: payload}
	n := Notice(r.Message())
	return n, check(r, "Notice")
}

func (h History) append(dst []byte) []byte {
	dst = le.AppendUint64(dst, uint64(h.EndedAt))
	for _, incarnations := range [][]uint64{h.Finished, h.Failed} {
		dst = fields.AppendU16(dst, len(incarnations))
		for _, n := range incarnations {
			dst = le.AppendUint64(dst, n)
		}
	}
	return dst
}

func history(r *fields.Reader) History {
	return History{EndedAt: int64(r.U64()), Finished: list(r, r.U64), Failed: list(r, r.U64)}
}

func list[T any](r *fields.Reader, item func() T) (items []T) {
	for n := r.U16(); n > 0 && !r.Short; n-- {
		items = append(items, item())
	}
	return items
}

// after returns a reader for what follows m, which was parsed from payload.
func after(m frame.Message, payload []byte) fields.Reader {
	return fields.Reader{Rest: payload[len(m.Append(nil)):]}
}

func check(r fields.Reader, what string) error {
	if r.Short {
		return short(what)
	}
	return nil
}

func short(what string) *frame.Error {
	return frame.Errorf(frame.CodeMalformed, "%s frame ends before its last field", what)
}
