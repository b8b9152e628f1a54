// Package transport defines what carries frames between a client and a daemon. The
// protocol logic of each side knows only the interface here, so the simulator can stand
// in for the packages beneath: loop for the daemon, socket for a client, and shm for the memory
// that they may share.
package transport

import (
	"context"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
)

// Conn is the daemon's end of a connection. Its methods never block, and never call back
// into the protocol logic.
//
// The transport makes the calls in the other direction, on the link that it got for the
// connection's Hello: Receive with the bytes that arrive, Writable after a short write,
// Closed at the end, and Released when the connection's memory is free.
type Conn interface {
	// Writev writes what the connection takes at once, and keeps nothing.
	Writev(slices [][]byte) int
	Close()
}

// Sharer is a Conn whose client can map the same memory as the daemon.
type Sharer interface {
	// Outbox returns the memory that a producer passed with its Hello, or nil. The producer can
	// change it at any time. It is valid until the link is told Closed.
	Outbox() []byte
	// NewRing returns memory that can be passed to any consumer.
	NewRing(size int) (Ring, error)
	// Pass has a ring go to the client with the next write. Again says whether it may be passed once more.
	Pass(r Ring, again bool) error
}

// Ring is memory that the daemon writes, and consumers can only read.
type Ring interface {
	Bytes() []byte
	// Retire ends the daemon's use of the bytes. Only InUse may follow.
	Retire()
	// InUse reports whether a consumer still keeps the memory from being freed.
	InUse() bool
}

// Dialer makes a client's connections to one daemon. An error that is a [frame.Error]
// without the retry flag says that trying again is of no use.
type Dialer interface {
	// Dial returns a connection that is closed when ctx ends, and the features that suit
	// it. It calls heard whenever bytes arrive, even in the middle of a frame.
	Dial(ctx context.Context, heard func()) (Stream, frame.Features, error)
}

// Stream is a client's end of a connection. One goroutine may read while another writes.
type Stream interface {
	// Read waits for the next frame. The payload becomes the caller's.
	Read() (frame.Type, *buffers.Buffer, error)
	// Write writes all the slices, and may change the list. After an error, Read still
	// gets the daemon's last word, if that comes soon.
	Write(slices [][]byte) error
	// Welcomed applies the features that the daemon accepted, to all that follows.
	Welcomed(f frame.Features, consumer bool) error
}
