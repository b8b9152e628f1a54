package client

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/transport/socket"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Options are the settings that producers and consumers share. The zero value suits
// a daemon on the same machine.
type Options struct {
	// Run is the run id, in up to 64 bytes: any text that is new for each launch of a job,
	// and the same for all its clients. Nothing then crosses between launches under one
	// exchange name, whatever fails. Clients with different ids, or with and without one,
	// never meet.
	Run string

	// Token must match the daemon's, if it has one.
	Token string
	// TLS turns TLS on. An empty ServerName is taken from the address.
	TLS *tls.Config
	// Compression applies to this client's records on the wire. The default is none.
	Compression Compression
	// Checksum says when records carry a CRC-32. The default is on plain links that
	// leave the machine.
	Checksum Checksum
	// NoSharedMemory keeps records on the socket. Otherwise, on Linux and a unix: address,
	// they go through memory that is shared with the daemon, unless they are compressed or
	// Checksum is ChecksumOn.
	NoSharedMemory bool

	// Timeout is how long a link may be silent before it is dropped and made again.
	// Heartbeats do not depend on the application. Keep it well below Grace, which
	// includes it. The default is a third of Grace, from 2 to 10 seconds.
	Timeout time.Duration
	// Grace is how long this client waits for a daemon, and how long a producer waits
	// for a lost consumer or is itself waited for. The default is 60 seconds.
	Grace time.Duration

	// BufferBytes bounds the records that a producer keeps until they are confirmed, or
	// that a consumer reads ahead. A larger record passes alone. The default is 2 MiB,
	// and more for a producer with over 64 consumers: 32 KiB each, up to 16 MiB. A stored
	// producer's is 128 KiB for each consumer, from 4 to 32 MiB; less makes reading slower.
	BufferBytes int
	// Label names this client in errors and status, in up to 64 bytes. The default is
	// the host name and process id.
	Label string
}

// Compression is a codec for a link.
type Compression uint8

// The codecs. S2 is the faster, Zstd the smaller.
const (
	CompressionNone Compression = iota
	CompressionS2
	CompressionZstd
)

// Checksum says when to protect records with a CRC-32. A damaged frame is never
// delivered: the link is made again and the frame sent again.
type Checksum uint8

// The choices.
const (
	ChecksumAuto Checksum = iota
	ChecksumOn
	ChecksumOff
)

// dialer returns one for addr, which is what name stands for.
func (o Options) dialer(name, addr string, timeout time.Duration) *socket.Dialer {
	checksum := func(useful bool) bool { return o.Checksum == ChecksumOn || o.Checksum == ChecksumAuto && useful }
	return &socket.Dialer{Addr: addr, Name: name, TLS: o.TLS, Timeout: timeout, Checksum: checksum}
}

// hello returns the part of a Hello that both roles fill in alike.
func (o Options) hello(now time.Time, exchange string, index int) (wire.Hello, error) {
	if o.Compression > CompressionZstd || o.Checksum > ChecksumOff || o.BufferBytes < 0 {
		return wire.Hello{}, frame.Errorf(frame.CodeInvalid, "Compression (%d) and Checksum (%d) must be among their constants, and BufferBytes (%d) not negative", o.Compression, o.Checksum, o.BufferBytes)
	}
	codec := [...]frame.Features{CompressionS2: frame.FeatureS2, CompressionZstd: frame.FeatureZstd}[o.Compression]
	grace := cmp.Or(o.Grace, time.Minute)
	h := wire.Hello{Run: o.Run, Hello: frame.Hello{
		Features: frame.FeatureEvents | wire.FeatureRuns | codec,
		Timeout:  cmp.Or(o.Timeout, min(max(grace/3, 2*time.Second), 10*time.Second)),
		Grace:    grace,
		Exchange: exchange, Label: cmp.Or(o.Label, defaultLabel()), Token: o.Token,
		Position: frame.Position{Incarnation: max(1, rand.Uint64()), Index: index, Started: now.UnixNano()},
	}}
	if o.Run != "" {
		h.Required = wire.FeatureRuns
	}
	return h, nil
}

func defaultLabel() string {
	host, _ := os.Hostname() // without it the process id still helps
	pid := fmt.Sprintf(" pid %d", os.Getpid())
	return strings.ToValidUTF8(host[:min(len(host), frame.MaxLabelBytes-len(pid))], "") + pid
}
