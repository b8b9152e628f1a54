package store

import (
	"cmp"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/store/format"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	// MaxRequestBytes bounds the payload of a reader's frames.
	MaxRequestBytes = 32 << 10
	// listBytes ends one write of Attempt frames.
	listBytes = 16 << 10

	readerBytes = 3*MaxRequestBytes + 2*listBytes + format.VerifierBytes // a request is read, waits, and is answered
)

// Reader is one connection of a consumer. Its transport sends the Welcome, and then calls
// Receive from one goroutine and Work from another, and last Close. Errors are as for a
// [Writer].
type Reader struct {
	link
	// careful says to check blocks before sending them. They are otherwise sent unread, and
	// the client checks them. One that finds damage connects again, and so has the daemon
	// find out whether that was the link or the file.
	careful bool

	// These are guarded by the store's lock.
	listing bool
	waiting *request

	listed   bool // the Listed frame has been sent
	told     int  // of the run's commits
	declared frame.Declaration

	request  request   // what is left of the one being answered
	transfer *transfer // of request.Wanted[0], once begun
	verifier format.Verifier
}

// request is a Read, or a Check.
type request struct {
	wire.Read
	checkOnly bool
}

// NewReader answers a consumer's Hello. It does not block. connBytes is the memory that the
// transport needs for the connection.
func (s *Store) NewReader(now time.Time, hello wire.Hello, conn Conn, connBytes int) (*Reader, *frame.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &Reader{careful: hello.Resume}
	if err := s.join(now, &r.link, hello, conn, 0, connBytes+readerBytes); err != nil {
		return nil, err
	}
	return r, nil
}

// Receive handles one frame. It does not block.
func (r *Reader) Receive(t frame.Type, payload []byte) error {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	switch t {
	case frame.TypeHeartbeat:
		return nil
	case frame.TypeClose:
		return frame.Errorf(frame.CodeFinished, "the reader has left")
	case wire.TypeList:
		r.listing = true
	case wire.TypeRead, wire.TypeCheck:
		q, err := wire.ParseRead(payload)
		if err != nil {
			return err
		}
		if err := r.check(q); err != nil {
			return err
		}
		r.waiting = &request{q, t == wire.TypeCheck}
	default:
		return unexpected(t, "consumer")
	}
	r.conn.Wake()
	return nil
}

func (r *Reader) check(q wire.Read) *frame.Error {
	switch {
	case r.waiting != nil:
		return frame.Errorf(frame.CodeMalformed, "a Read arrived before the last one was answered")
	case len(q.Wanted) == 0 || len(q.Wanted) > wire.MaxWanted:
		return frame.Errorf(frame.CodeInvalid, "a Read names %d attempts, and must name 1 to %d", len(q.Wanted), wire.MaxWanted)
	case q.First > q.Last:
		return frame.Errorf(frame.CodeInvalid, "a Read asks for channels %d to %d: the first must not be above the last", q.First, q.Last)
	}
	for _, w := range q.Wanted {
		if w.Skip > 0 && w.Incarnation == 0 {
			return frame.Errorf(frame.CodeInvalid, "a Read skips %d blocks of producer %d, and must then name the incarnation that they came from", w.Skip, w.Producer)
		}
	}
	return nil
}

// Work sends the next thing, and reports whether there was any. If not, the transport waits
// for Wake.
func (r *Reader) Work() (worked bool, err error) {
	news := r.news()
	switch {
	case len(news) > 0:
		return true, r.conn.Write(news)
	case r.transfer != nil:
		return true, r.sendSpan()
	case len(r.request.Wanted) > 0:
		return true, r.begin(r.request.Wanted[0])
	}
	return false, nil
}

// news returns the frames that a listing reader is due, and takes up a waiting request.
func (r *Reader) news() (frames []byte) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if r.waiting != nil && len(r.request.Wanted) == 0 {
		r.request, r.waiting = *r.waiting, nil
	}
	if !r.listing {
		return nil
	}
	if d := r.run.committed.Declaration; d != r.declared {
		r.declared = d
		return frame.Append(nil, frame.TypeDeclaration, d)
	}
	for ; r.told < len(r.run.commits) && len(frames) < listBytes; r.told++ {
		if a := r.run.commits[r.told]; a == r.run.winners[a.producer()] {
			frames = frame.Append(frames, wire.TypeAttempt, wire.Attempt{
				Producer: a.producer(), Incarnation: a.part.Incarnation, Digest: a.summary.Digest, Records: a.summary.Records, Bytes: a.summary.Bytes, Fault: a.fault,
			})
		}
	}
	if r.told == len(r.run.commits) && !r.listed {
		r.listed, frames = true, frame.AppendNumbers(frames, wire.TypeListed)
	}
	return frames
}

// find returns the attempt that is wanted, or its fault, or an error that ends the connection.
func (r *Reader) find(w wire.Wanted) (a *attempt, fault, failure *frame.Error) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	switch a = r.run.winners[w.Producer]; {
	case r.run.removal != nil:
		return nil, nil, r.run.removal.word
	case a == nil:
		return nil, frame.Errorf(frame.CodeMissing, "this daemon has no committed attempt of producer %d: run that producer again", w.Producer), nil
	case w.Incarnation != 0 && w.Incarnation != a.part.Incarnation:
		return nil, frame.Errorf(frame.CodeMissing, "the attempt of producer %d that was being read is gone, and another has its place: read again from the start", w.Producer), nil
	case a.fault != nil:
		return nil, a.fault, nil
	}
	return a, nil, rules.CheckConsumer(r.run.name, r.run.committed.Declaration, r.request.Last)
}

func (r *Reader) begin(w wire.Wanted) error {
	a, fault, failure := r.find(w)
	if failure != nil {
		return failure
	} else if fault != nil {
		return r.conclude(fault)
	}
	f, err := r.store.openData(a)
	if err != nil {
		return r.giveUp(a, err)
	}
	last := a.layout.Channels - 1 // of a broadcast, any range is its one channel
	r.transfer = &transfer{attempt: a, file: f, skip: w.Skip, cursor: a.layout.NewCursor(f, a.summary, min(r.request.First, last), min(r.request.Last, last))}
	return nil
}

func (r *Reader) sendSpan() error {
	t := r.transfer
	span, err := t.next()
	if err == nil && (r.careful || r.request.checkOnly) {
		err = r.verifier.Span(t.file, t.attempt.layout, span)
	}
	switch {
	case err != nil:
		return r.giveUp(t.attempt, err)
	case span.Blocks > 0 && r.request.checkOnly:
		return nil
	case span.Blocks > 0:
		r.store.bytesOut.Add(uint64(span.Bytes))
		return r.conn.SendFile(t.file, span.Offset, span.Bytes)
	case t.skip > t.blocks:
		return frame.Errorf(frame.CodeInvalid, "a Read skips %d blocks of producer %d, which has %d in that range", t.skip, t.attempt.producer(), t.blocks)
	}
	return r.conclude(nil)
}

// giveUp is for an attempt whose file has failed.
func (r *Reader) giveUp(a *attempt, err error) error {
	fault, failure := r.store.condemn(a, err)
	if _, _, removed := r.find(r.request.Wanted[0]); removed != nil || failure != nil {
		return cmp.Or(removed, failure)
	}
	return r.conclude(fault)
}

// conclude ends the answer for one attempt.
func (r *Reader) conclude(fault *frame.Error) error {
	o := wire.Outcome{Producer: r.request.Wanted[0].Producer, Fault: fault}
	if t := r.transfer; t != nil && fault == nil {
		o.Blocks = t.blocks
	}
	r.endTransfer()
	r.request.Wanted = r.request.Wanted[1:]
	return r.conn.Write(frame.Append(nil, wire.TypeOutcome, o))
}

func (r *Reader) endTransfer() {
	if r.transfer != nil {
		r.transfer.file.Close()
		r.transfer = nil
	}
}

// Close ends the connection.
func (r *Reader) Close(now time.Time) {
	r.endTransfer()
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.leave(now)
}
