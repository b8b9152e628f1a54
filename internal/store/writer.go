package store

import (
	"math/bits"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/exchange/route"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

const (
	smallFrameBytes = 64 << 10  // any frame but a large Batch
	writeBytes      = 256 << 10 // in one write to a file
	borrowBytes     = 1 << 20   // at a time
)

// Writer is one connection of a producer. Its transport sends the Welcome, calls Start, then
// Receive for each frame, and last Close, all from one goroutine.
//
// An error from any call ends the connection. If it is a [frame.Error], that is the last
// word; success is one with [frame.CodeFinished].
type Writer struct {
	link
	producer    uint64
	dir         disk.Dir // the store's, as this attempt writes to it
	wantsSizes  bool
	listens     bool // for Confirmed; any other producer may read nothing before its End
	largest     int  // payload
	regionBytes int
	source      route.Source

	attempt *attempt // nil once it has committed, or failed
	draft   *draft
	file    metered

	stage    stage
	received uint64 // batches, staged or written
	told     uint64 // of those, that this connection has confirmed
	small    *buffers.Buffer
	large    []byte
	verifier format.Verifier
}

// Start opens the attempt's file. After a restart of the daemon, it checks all that is there.
func (w *Writer) Start() error {
	if w.attempt == nil {
		return w.acknowledge()
	}
	if err := w.open(); err != nil {
		return w.fail(err)
	}
	return w.confirm()
}

func (w *Writer) open() error {
	s, a, d := w.store, w.attempt, w.draft
	f, err := w.dir.Create(a.part.With(format.Part))
	if err != nil {
		return err
	}
	w.file = metered{f, s, a}
	p, err := w.findProgress()
	if err != nil {
		return err
	}
	if err := f.Truncate(p.End); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	d.progress = p
	s.setDiskBytes(a, p.End)
	return nil
}

func (w *Writer) findProgress() (*format.Progress, error) {
	size, err := w.file.Size()
	switch p := w.draft.progress; {
	case err != nil:
		return nil, err
	case p != nil && size < p.End:
		return nil, format.Damage(wrongSize(size, p.End))
	case p != nil:
		return p, nil
	case w.next == 0:
		return format.Begin(w.file, w.draft.header)
	}
	return w.verifier.Resume(w.file, size, w.next)
}

// MaxPayload bounds a Batch.
func (w *Writer) MaxPayload() int { return w.largest }

// Space returns where to gather a frame's payload, until the next call.
func (w *Writer) Space(h frame.Header) (_ []byte, err error) {
	switch {
	case h.Length <= smallFrameBytes:
		if w.small == nil {
			w.small = buffers.Get(smallFrameBytes)
		}
		return w.small.B[:h.Length], nil
	case h.Type != frame.TypeBatch || h.Length > w.largest:
		return nil, frame.Errorf(frame.CodeTooLarge, "frame of type %d has %d bytes, limit %d", h.Type, h.Length, smallFrameBytes)
	case h.Length > len(w.large):
		w.freeLarge()
		if w.large, err = w.memory.Scratch(min(1<<bits.Len(uint(h.Length)), w.largest)); err != nil {
			return nil, frame.Retryf(frame.CodeNoMemory, "the system refused the daemon memory for a batch of %d bytes: %v", h.Length, err)
		}
	}
	return w.large[:h.Length], nil
}

func (w *Writer) freeLarge() {
	if w.large != nil {
		w.memory.FreeScratch(w.large)
		w.large = nil
	}
}

// Receive handles one frame.
func (w *Writer) Receive(t frame.Type, payload []byte) error {
	switch t {
	case frame.TypeBatch:
		return w.receiveBatch(payload)
	case frame.TypeWaiting:
		w.listens = true
		return w.writeAndConfirm()
	case frame.TypeHeartbeat:
		return nil
	case frame.TypeClose:
		word := frame.ParseError(payload)
		if word.Retry {
			return word
		}
		return w.fail(frame.Errorf(frame.CodeProducerLost, "producer %d gave up: %s", w.producer, word.Message))
	}
	return w.fail(unexpected(t, "producer"))
}

func (w *Writer) receiveBatch(payload []byte) error {
	b, err := frame.ParseBatch(payload)
	switch {
	case err != nil:
		return w.fail(err)
	case b.Seq != w.received:
		return w.fail(frame.Errorf(frame.CodeMalformed, "batch %d arrived where %d was due", b.Seq, w.received))
	case b.Kind == frame.KindEnd:
		return w.commit()
	case b.Kind != frame.KindRecords:
		return w.fail(frame.Errorf(frame.CodeInvalid, "a stored exchange carries no watermarks or barriers"))
	case rules.AwaitsHeader(w.draft.header.Declaration):
		return w.fail(frame.Errorf(frame.CodeInvalid, "producer %d declared an empty CSV header, so it can send no records: give it the header, or do not declare its schema to be one", w.producer))
	}
	if !w.makeRoom(stagedBytes(b.Count, len(b.Body), len(w.stage.newest))) {
		if err := w.writeAndConfirm(); err != nil {
			return err
		}
	}
	if err := w.sort(b); err != nil {
		return w.fail(err)
	}
	if w.stage.bytes() >= w.regionBytes || w.stage.batches == maxRegionBatches {
		return w.writeAndConfirm()
	}
	return nil
}

// makeRoom reports whether the stage can take so much more, and borrows for that if it
// must. An empty stage always can.
func (w *Writer) makeRoom(bytes int) bool {
	claimed, _ := w.memory.Size()
	short := w.largest + w.stage.bytes() + bytes + memseg.SegmentBytes - claimed
	return short <= 0 || w.memory.Borrow(min(max(short, borrowBytes), w.memory.Limit()-w.memory.Borrowed())) >= short
}

func (w *Writer) sort(b frame.Batch) error {
	s := w.store
	sorter := <-s.sorters
	defer func() { s.sorters <- sorter }()
	if sorter == nil {
		sorter = new(route.Sorter)
	}
	err := sorter.Sort(&w.source, b, func(channel, bytes int, records []memseg.Piece) { w.stage.add(b, channel, bytes, records) })
	if err == nil {
		w.stage.batches++
		w.received++
		s.recordsIn.Add(uint64(b.Count))
		s.bytesIn.Add(uint64(frame.HeaderBytes + frame.BatchHeaderBytes + len(b.Body)))
	}
	return err
}

// Idle is for when the producer has been quiet for a moment, even in the middle of a frame.
// It gives back borrowed memory that others need.
func (w *Writer) Idle() error {
	if w.memory.Borrowed() > w.memory.Limit() {
		return w.writeAndConfirm()
	}
	return nil
}

// writeRegion moves what is staged to the file.
func (w *Writer) writeRegion() error {
	if w.stage.batches == 0 {
		return nil
	}
	buffer := buffers.Get(writeBytes)
	defer buffer.Free()
	p := w.draft.progress
	start, region := p.End, p.NewRegion(w.file, buffer.B)
	w.stage.writeTo(region)
	w.stage.reset(w.memory)
	if err := region.Close(w.received); err != nil {
		return w.fail(err)
	}
	w.file.WriteBack(start, p.End-start) // or the commit would wait for all of it
	return nil
}

func (w *Writer) writeAndConfirm() error {
	if err := w.writeRegion(); err != nil || !w.listens {
		return err
	}
	return w.confirm()
}

// confirm needs an empty stage.
func (w *Writer) confirm() error {
	if w.told == w.received {
		return nil
	}
	w.told = w.received
	return w.conn.Write(frame.AppendNumbers(nil, frame.TypeConfirmed, w.received, 0))
}

// fail ends the attempt, and returns its last word. Its file is gone by the time that the
// producer hears, unless the disk refuses.
func (w *Writer) fail(err error) *frame.Error {
	s, a := w.store, w.attempt
	_ = w.closeFile()
	s.mu.Lock()
	word := s.writeFailure(a, err)
	s.discard(a, word)
	w.attempt = nil
	s.mu.Unlock()
	s.Sweep()
	return word
}

func (w *Writer) closeFile() (err error) {
	if w.stage.reset(w.memory); w.file.File != nil {
		err, w.file.File = w.file.Close(), nil
	}
	return err
}

// Close ends the connection. An unfinished attempt waits for its producer, with all that has
// arrived, so that a link that keeps being cut makes progress.
func (w *Writer) Close(now time.Time) {
	s := w.store
	_ = w.writeRegion() // if this fails, the producer hears when it returns
	// Some file systems report a failed write only here, and the commit's sync would not repeat it.
	if err := w.closeFile(); err != nil {
		_ = w.fail(err)
	}
	if w.freeLarge(); w.small != nil {
		w.small.Free()
	}
	s.mu.Lock()
	removal := w.run.removal
	if w.attempt != nil {
		if w.draft.writer, w.draft.awaySince = nil, now; removal != nil {
			s.discard(w.attempt, removal.word)
		}
	}
	w.leave(now)
	s.mu.Unlock()
	if removal != nil {
		s.Sweep()
	}
}
