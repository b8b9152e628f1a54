package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/admin"
	"github.com/shuffled-dev/shuffled/internal/stream"
)

// Config describes a daemon. The zero value is a working one on 127.0.0.1:7337.
type Config struct {
	// Listen holds addresses, each host:port or unix:PATH. Port 0 picks a free port.
	Listen []string
	// Admin is the address for probes, metrics and status. Empty means none.
	Admin string
	// SocketMode is the permissions of every Unix socket, such as 0o660. To connect takes
	// write permission. By default the umask decides.
	SocketMode fs.FileMode
	// NoSharedMemory keeps all records on the sockets. Otherwise, on Linux, clients on a Unix
	// socket may share memory with the daemon.
	NoSharedMemory bool

	// MemoryBytes bounds the daemon's memory: buffers, connections and its own running.
	// The default is three quarters of the container's limit, up to 4 GiB, or 256 MiB
	// without one. The least is 32 MiB.
	MemoryBytes int
	// Loops is the number of event loops. One loop serves all of an exchange. The default
	// is a loop per usable processor, up to 8 and to one per 32 MiB of memory.
	Loops int

	// DataDir is where stored exchanges are kept. Without it the daemon refuses them. It is made
	// if need be, and no other daemon can use it meanwhile.
	DataDir string
	// DiskBytes bounds the daemon's files there. By default only the disk does.
	DiskBytes int64
	// Keep is how long a stored run may go unused before it is removed. The default is 24 hours.
	Keep time.Duration
	// NoSync leaves it to the system when stored files reach the disk, which is faster. It is for a
	// DataDir that is thrown away afterwards: a power cut may then lose committed attempts.
	NoSync bool

	// Token, if set, must be presented by every client.
	Token string
	// TLS, if set, is required on every TCP listener.
	TLS *tls.Config
	// Insecure allows listening beyond loopback with neither a token nor client
	// certificates.
	Insecure bool

	// BufferTimeout lets records wait that long for fuller writes to a consumer. By
	// default they leave after the round of reads that brought them.
	BufferTimeout time.Duration
	// BuffersPerChannel and FloatingBuffers cap what a bounded exchange may borrow, at
	// consumers × BuffersPerChannel + FloatingBuffers segments of 32 KiB. The defaults
	// are 2 and 256.
	BuffersPerChannel, FloatingBuffers int

	// MaxConnections defaults to 16384, and MaxExchanges to 4096.
	MaxConnections, MaxExchanges int
	// HandshakeTimeout is how long a new connection has to say hello. The default is 5
	// seconds.
	HandshakeTimeout time.Duration

	// SampleKeys lets status name hot keys, which shows parts of users' data there.
	SampleKeys bool
	// ExchangeMetrics gives up to that many exchanges, at most 64, series of their own on
	// /metrics. That route is open, and then shows their names and run ids.
	ExchangeMetrics int
	// Pprof serves Go's profiles on the admin address.
	Pprof bool
	// Logger gets the daemon's log. The zero value discards it. Event loops write to it,
	// so its writer must not block: while it does, their exchanges stop. Put a queue that
	// drops lines, such as zerolog's diode, in front of a pipe or a network connection.
	Logger zerolog.Logger
}

const (
	minMemoryBytes     = 32 << 20
	defaultMemoryBytes = 256 << 20
	maxDefaultMemory   = 4 << 30

	processBytes = 20 << 20 // code, runtime, handshakes and the admin port
	loopBytes    = 2 << 20  // a read buffer, and the history of runs that have ended
	minPoolBytes = 4 << 20
)

// poolBytes is what is left for exchanges. An eighth is kept for garbage that waits
// for the collector.
func (c Config) poolBytes() int {
	return c.MemoryBytes - c.MemoryBytes/8 - processBytes - c.Loops*loopBytes
}

// containerLimit is the memory limit of this process's cgroup, or 0. Tests replace it.
var containerLimit = func() int {
	limit, err := memlimit.FromCgroup()
	if err != nil { // no limit, or no cgroups
		return 0
	}
	return int(min(limit, 1<<62))
}

func size(bytes int) string { return humanize.IBytes(uint64(max(0, bytes))) }

// withDefaults completes and checks c, for a container with that much memory.
func (c Config) withDefaults(limit int) (Config, error) {
	if len(c.Listen) == 0 {
		c.Listen = []string{stream.DefaultAddr}
	}
	if c.MemoryBytes == 0 && limit > 0 {
		// The kernel counts socket buffers against the container too.
		c.MemoryBytes = max(minMemoryBytes, min(limit/4*3, maxDefaultMemory))
	}
	c.MemoryBytes = cmp.Or(c.MemoryBytes, defaultMemoryBytes)
	c.Loops = cmp.Or(c.Loops, max(1, min(runtime.GOMAXPROCS(0), 8, c.MemoryBytes/minMemoryBytes)))
	c.BuffersPerChannel, c.FloatingBuffers = cmp.Or(c.BuffersPerChannel, 2), cmp.Or(c.FloatingBuffers, 256)
	c.MaxConnections, c.MaxExchanges = cmp.Or(c.MaxConnections, 16384), cmp.Or(c.MaxExchanges, 4096)
	c.HandshakeTimeout, c.Keep = cmp.Or(c.HandshakeTimeout, 5*time.Second), cmp.Or(c.Keep, 24*time.Hour)

	for _, n := range []struct {
		flag         string
		value, limit int
	}{
		{"--loops", c.Loops, 256}, {"--buffers-per-channel", c.BuffersPerChannel, 1 << 16}, {"--floating-buffers", c.FloatingBuffers, 1 << 24},
		{"--max-connections", c.MaxConnections, 1 << 24}, {"--max-exchanges", c.MaxExchanges, 1 << 24},
	} {
		if n.value < 1 || n.value > n.limit {
			return c, fmt.Errorf("%s is %d, and must be from 1 to %d", n.flag, n.value, n.limit)
		}
	}
	switch {
	case c.BufferTimeout < 0 || c.HandshakeTimeout < 0:
		return c, fmt.Errorf("--buffer-timeout (%v) and --handshake-timeout (%v) cannot be negative", c.BufferTimeout, c.HandshakeTimeout)
	case c.DiskBytes < 0 || c.Keep < 0:
		return c, fmt.Errorf("--disk (%d) and --keep (%v) cannot be negative", c.DiskBytes, c.Keep)
	case c.DiskBytes > 0 && c.DataDir == "":
		return c, errors.New("--disk bounds the directory for stored exchanges: give one with --data-dir")
	case c.ExchangeMetrics < 0 || c.ExchangeMetrics > admin.MaxExchanges:
		return c, fmt.Errorf("--exchange-metrics is %d, and must be from 0 to %d", c.ExchangeMetrics, admin.MaxExchanges)
	case len(c.Token) > frame.MaxTokenBytes:
		return c, fmt.Errorf("the token has %d bytes, limit %d", len(c.Token), frame.MaxTokenBytes)
	case c.MemoryBytes < minMemoryBytes:
		return c, fmt.Errorf("--memory is %s, and must be at least %s", size(c.MemoryBytes), size(minMemoryBytes))
	case limit > 0 && c.MemoryBytes > limit:
		return c, fmt.Errorf("--memory is %s, above the container's limit of %s: lower it, leave it out, or raise the limit", size(c.MemoryBytes), size(limit))
	case c.poolBytes() < minPoolBytes:
		return c, fmt.Errorf("%d loops leave too little of --memory %s for exchanges: each takes %s, so use fewer --loops or more memory", c.Loops, size(c.MemoryBytes), size(loopBytes))
	}
	return c, nil
}

// authenticates reports whether clients on TCP must prove who they are.
func (c Config) authenticates() bool {
	return c.Token != "" || c.TLS != nil && c.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}
