package store

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// NewWriter answers a producer's Hello. It does not block. connBytes is the memory that the
// transport needs for the connection.
func (s *Store) NewWriter(now time.Time, hello wire.Hello, conn Conn, connBytes int) (*Writer, *frame.Error) {
	d, id := hello.Declaration, hello.Position
	if d.Producers > 0 && hello.Store.Producer != uint64(id.Index) {
		return nil, frame.Errorf(frame.CodeInvalid, "the producer has index %d and asks to be stored as %d: only an open exchange lets it choose", id.Index, hello.Store.Producer)
	}
	channels, largest := format.Channels(d), rules.LargestFrame(d)-frame.RunHeaderBytes+frame.BatchHeaderBytes
	segmentBytes := largest + stagedBytes(frame.MaxBatchRecords, largest, channels) + memseg.SegmentBytes
	heapBytes := connBytes + smallFrameBytes + writeBytes + format.VerifierBytes + stageBytes(channels) + format.ProgressBytes(channels)

	s.mu.Lock()
	defer s.mu.Unlock()
	w := &Writer{producer: hello.Store.Producer, dir: s.Dir, wantsSizes: hello.Store.Sizes, largest: largest, regionBytes: maxRegionBytes}
	if hello.Store.Unsynced {
		w.dir = disk.Unsynced(s.Dir)
	}
	if err := s.join(now, &w.link, hello, conn, segmentBytes, heapBytes); err != nil {
		return nil, err
	}
	if err := w.findAttempt(now, hello); err != nil {
		w.leave(now)
		return nil, err
	}
	if window := hello.Store.WindowBytes; window > 0 {
		w.listens = true
		w.regionBytes = min(window/2, maxRegionBytes) // the other half keeps the producer busy meanwhile
	}
	// Routing is seeded by the name, so that every attempt sends a record the same way.
	w.source = route.NewSource(d, frame.Position{Index: id.Index, Incarnation: w.producer})
	w.stage.newest, w.received = make([]uint32, channels), w.next
	w.stage.reset(w.memory)
	w.memory.SetMaxBorrow(w.regionBytes)
	return w, nil
}

// findAttempt gives w its attempt, unless that has committed already.
func (w *Writer) findAttempt(now time.Time, hello wire.Hello) *frame.Error {
	s, r, incarnation := w.store, w.run, hello.Position.Incarnation
	w.next = hello.Position.Next
	winner, word := r.winners[w.producer], s.lastWords.Find(incarnation)
	switch {
	case word != nil && word.Code != frame.CodeFinished:
		return word
	case winner != nil && (word != nil || winner.part.Incarnation == incarnation):
		return winner.fault
	}
	h := format.Header{
		Exchange: hello.Exchange, Run: hello.Run, Producer: w.producer, Incarnation: incarnation,
		Lease: hello.Store.Lease, Grace: hello.Grace, Label: hello.Label, Declaration: hello.Declaration,
	}
	if i := slices.IndexFunc(r.unfinished, func(a *attempt) bool { return a.part.Incarnation == incarnation }); i >= 0 {
		return w.resume(r.unfinished[i], h, hello.Sent)
	}
	if w.next > 0 {
		return frame.Errorf(frame.CodeMissing, "the daemon no longer has what this attempt of producer %d of %s had written: it was away for longer than its grace period, or the file was lost. Run the producer again", w.producer, r)
	}
	if err := r.conflict(h); err != nil {
		return err
	}
	s.serial++
	a, err := s.addAttempt(now, r, format.Name{Run: r.key, Serial: s.serial, Producer: w.producer, Incarnation: incarnation}, draftBytes(h.Declaration))
	if err != nil {
		return err
	}
	r.addDraft(a, &draft{header: h, writer: w})
	w.attempt, w.draft = a, a.draft
	s.counts.Begun++
	return nil
}

func (r *run) conflict(h format.Header) *frame.Error {
	if !r.declared.known() {
		return nil
	}
	err := rules.Conflict(r.name, r.declared.Declaration, r.declared.by, h.Declaration, declarationOf(h).by)
	if err != nil {
		err.Message += ", or remove the stored run with shuffled cancel"
	}
	return err
}

func (r *run) addDraft(a *attempt, d *draft) {
	a.draft, r.unfinished = d, append(r.unfinished, a)
	r.declared.adopt(declarationOf(d.header))
}

var errReconnected = frame.Retryf(frame.CodeFenced, "the same client has connected again")

// resume takes up an unfinished attempt, whose producer has ever sent that many batches.
func (w *Writer) resume(a *attempt, h format.Header, sent uint64) *frame.Error {
	d := a.draft
	if d.writer != nil {
		d.writer.conn.Interrupt(errReconnected)
		return frame.Retryf(frame.CodeWait, "the daemon is still at work on this producer's last connection")
	}
	if h.Producer != d.header.Producer || h.Declaration != d.header.Declaration {
		return frame.Errorf(frame.CodeInvalid, "%s has come back with another name or declaration", a)
	}
	if p := d.progress; p != nil {
		if p.Batches < w.next || p.Batches > sent {
			return frame.Errorf(frame.CodeInvalid, "%s holds batches %d to %d, and the daemon needs them from %d on", a, w.next, sent, p.Batches)
		}
		w.next = p.Batches
	}
	w.attempt, w.draft, d.writer = a, d, w
	return nil
}
