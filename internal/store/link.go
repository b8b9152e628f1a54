package store

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// features are those that mean something to a stored exchange.
const features = wire.FeatureRuns | wire.FeatureStore | frame.FeatureChecksum | stream.Codecs

// Conn is the daemon's end of a stored connection.
type Conn interface {
	// Write and SendFile send whole frames, and wait for as long as the client is slow.
	Write(frames []byte) error
	SendFile(from disk.File, offset, bytes int64) error
	// Wake has the transport call [Reader.Work] again, and Interrupt has it end the
	// connection with a last word. Neither may block or call back.
	Wake()
	Interrupt(word *frame.Error)
}

// link is what a writer and a reader have in common.
type link struct {
	store  *Store
	run    *run
	conn   Conn
	memory holding
	next   uint64 // a writer's first batch on this connection
	accept frame.Features
	reads  bool
}

// join finds the run that hello names, and claims the connection's memory. Unless it fails,
// the caller must end with leave. The lock must be held.
func (s *Store) join(now time.Time, l *link, hello wire.Hello, conn Conn, segmentBytes, heapBytes int) *frame.Error {
	key := format.KeyOf(hello.Exchange, hello.Run)
	if err := rules.CheckHello(hello); err != nil {
		return err
	}
	// No name becomes a path, but one that climbs like a path was not meant as a name.
	for _, name := range []string{hello.Exchange, hello.Run} {
		if name != "" && !filepath.IsLocal(name) {
			return frame.Errorf(frame.CodeInvalid, "%q reads as a path that leaves the data directory: give a stored exchange a name and a run id that start with neither \"/\" nor \"..\"", name)
		}
	}
	if word := s.cancelled.find(key); word != nil {
		return word
	}
	// Until a deletion is on the disk, a crash would join the old files to the new.
	if slices.ContainsFunc(s.removed, func(r *run) bool { return r.key == key && !r.removal.durable }) {
		return frame.Retryf(frame.CodeWait, "the daemon is still deleting an earlier %s", rules.Title(hello.Exchange, hello.Run))
	}
	r, err := s.findRun(now, key)
	if err != nil {
		return err
	}
	r.name, r.id = hello.Exchange, hello.Run
	*l = link{store: s, run: r, conn: conn, memory: s.newHolding(), accept: hello.Features & features, reads: hello.Consumer}
	if err := l.memory.grow(now, "a client of "+r.String(), segmentBytes, heapBytes); err != nil {
		s.tidy(r)
		return err
	}
	r.links = append(r.links, l)
	return nil
}

// leave undoes join. The lock must be held.
func (l *link) leave(now time.Time) {
	r := l.run
	l.memory.Close()
	r.links, r.usedAt = without(r.links, l), now
	l.store.tidy(r)
}

// Welcome returns the first frame to send, which is never compressed.
func (l *link) Welcome() []byte {
	return frame.Append(nil, frame.TypeWelcome, wire.Welcome{Welcome: frame.Welcome{Features: l.accept, Daemon: l.store.DaemonID, Next: l.next}})
}

func unexpected(t frame.Type, role string) *frame.Error {
	return frame.Errorf(frame.CodeMalformed, "a %s of a stored exchange sent a frame of type %d", role, t)
}

// openData opens a committed attempt's file.
func (s *Store) openData(a *attempt) (disk.File, error) {
	f, err := s.Dir.Open(a.data.With(format.Data))
	if err != nil {
		return nil, err
	}
	n, err := f.Size()
	if err == nil && n != a.summary.FileBytes {
		err = format.Damage(wrongSize(n, a.summary.FileBytes))
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func wrongSize(got, want int64) string {
	if got < want {
		return fmt.Sprintf("it is truncated, to %d of its %d bytes", got, want)
	}
	return fmt.Sprintf("it has grown from %d bytes to %d", want, got)
}
