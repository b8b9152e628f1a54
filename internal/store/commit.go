package store

import (
	"cmp"
	"slices"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/store/format"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

var errCommitted = frame.Errorf(frame.CodeFinished, "the attempt is committed")

// commit handles the producer's End, and returns the last word.
func (w *Writer) commit() error {
	if err := w.writeRegion(); err != nil {
		return err
	}
	if wait := w.takeTurn(); wait != nil {
		return wait
	}
	summary, err := w.draft.progress.Finish(w.file)
	if err != nil {
		return w.fail(err)
	}
	rival, failure := w.soundRival()
	switch {
	case failure != nil:
		return w.fail(failure)
	case rival == nil:
		if err := w.publish(summary); err != nil {
			return w.fail(err)
		}
	case rival.summary.Digest == summary.Digest:
		_ = w.fail(errCommitted) // its file goes, and the winner's stands for it
	default:
		return w.fail(frame.Errorf(frame.CodeConflict,
			"an earlier attempt of producer %d is stored already, and this one's data differs (%d records in %d bytes then, and %d in %d now). The earlier one stays: for new data, give a new run id (--run), or first remove the run with shuffled cancel",
			w.producer, rival.summary.Records, rival.summary.Bytes, summary.Records, summary.Bytes))
	}
	return w.acknowledge()
}

// takeTurn lets one attempt of a producer commit at a time. Another is told to wait: it
// connects again, and repeats its End.
func (w *Writer) takeTurn() *frame.Error {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if slices.ContainsFunc(w.run.unfinished, func(a *attempt) bool { return a.producer() == w.producer && a.draft.committing }) {
		return frame.Retryf(frame.CodeWait, "another attempt of producer %d is committing", w.producer)
	}
	w.draft.committing = true
	return nil
}

// winner returns the attempt that holds w's name, and its fault. Either may be nil.
func (w *Writer) winner() (*attempt, *frame.Error) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if a := w.run.winners[w.producer]; a != nil {
		return a, a.fault
	}
	return nil, nil
}

// soundRival returns the winner if every byte of it can be read. A producer is often rerun
// because of damage that this daemon has not seen, or has forgotten in a restart.
func (w *Writer) soundRival() (rival *attempt, failure *frame.Error) {
	a, fault := w.winner()
	if a == nil || fault != nil {
		return nil, nil
	}
	f, err := w.store.openData(a)
	if err == nil {
		_, err = w.verifier.File(f, a.summary.FileBytes)
		f.Close()
	}
	if err == nil {
		return a, nil
	}
	_, failure = w.store.condemn(a, err)
	return nil, failure
}

// publish makes the attempt the winner, for good.
func (w *Writer) publish(summary format.Summary) error {
	s, a := w.store, w.attempt
	if err := w.file.Sync(); err != nil {
		return err
	}
	_ = w.closeFile() // all of it is synced
	err := w.unlessRemoved(func() {
		s.serial++
		a.data, a.data.Serial = a.part, s.serial
	})
	if err != nil {
		return err
	}
	if err := s.Dir.Rename(a.part.With(format.Part), a.data.With(format.Data)); err != nil {
		return err
	}
	if err := s.createEmpty(a.data.With(format.Witness)); err != nil {
		return err
	}
	if err := w.dir.Sync(); err != nil {
		return err
	}
	replaces := false
	err = w.unlessRemoved(func() {
		replaces = w.run.winners[w.producer] != nil
		a.layout, a.summary, a.draft, w.attempt = w.draft.progress.Layout, summary, nil, nil
		w.run.unfinished = without(w.run.unfinished, a)
		s.win(a, w.draft.header)
		s.counts.Committed++
		w.run.log(s.Log.Debug()).Uint64("producer", w.producer).Uint64("records", summary.Records).Msg("attempt committed")
	})
	if replaces {
		s.Sweep()
	}
	return err
}

// unlessRemoved calls f under the lock, or returns why the run is no more.
func (w *Writer) unlessRemoved(f func()) error {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if w.run.removal != nil {
		return w.run.removal.word
	}
	f()
	return nil
}

func (s *Store) createEmpty(name string) error {
	f, err := s.Dir.Create(name)
	if err != nil {
		return err
	}
	return f.Close()
}

// acknowledge is for a producer whose data is committed.
func (w *Writer) acknowledge() error {
	if err := w.unlessRemoved(func() {}); err != nil {
		return err
	}
	if w.wantsSizes {
		if err := w.sendSizes(); err != nil {
			return err
		}
	}
	return errCommitted
}

func (w *Writer) sendSizes() error {
	a, fault := w.winner()
	if fault != nil {
		return fault
	}
	var sizes []wire.Size
	f, err := w.store.openData(a)
	if err == nil {
		sizes, err = a.layout.ReadSizes(f, a.summary)
		f.Close()
	}
	if err != nil {
		return cmp.Or(w.store.condemn(a, err))
	}
	for first := 0; first < len(sizes) && err == nil; first += wire.MaxSizes {
		err = w.conn.Write(frame.Append(nil, wire.TypeSizes, wire.Sizes{First: first, Channels: sizes[first:min(first+wire.MaxSizes, len(sizes))]}))
	}
	return err
}
