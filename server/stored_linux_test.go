package server

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAnOutboxThatComesToTheStoreIsNotKept(t *testing.T) {
	t.Parallel()
	s := newSidecar(t, Config{DataDir: t.TempDir()})
	const name = "unwanted-outbox"
	fd, err := unix.MemfdCreate(name, unix.MFD_ALLOW_SEALING|unix.MFD_CLOEXEC)
	ok(t, err)
	defer unix.Close(fd)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	ok(t, errors.Join(err, unix.Ftruncate(fd, outboxBytes)))

	hello := wire.Hello{Hello: frame.Hello{
		Features: wire.FeatureRuns | wire.FeatureShared, Exchange: "x", Timeout: time.Minute, Grace: time.Minute, Position: frame.Position{Incarnation: 1},
		Declaration: frame.Declaration{Producers: 1, Consumers: 1, KeyGroups: 1, MaxRecordBytes: 100},
	}}
	cancel := hello
	cancel.Cancel, cancel.Required = true, wire.FeatureRuns
	for _, h := range []wire.Hello{hello.ForStore(wire.StoreHello{}), cancel} {
		c, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: strings.TrimPrefix(s.Addr(), "unix:")})
		ok(t, err)
		defer c.Close()
		ok(t, c.SetDeadline(time.Now().Add(patienceInTests)))
		_, _, err = c.WriteMsgUnix(frame.Append(nil, wire.TypeStrictHello, h), unix.UnixRights(fd), nil)
		ok(t, err)
		_, err = io.ReadFull(c, make([]byte, frame.HeaderBytes)) // the answer has begun
		ok(t, err)
		check.Lines(t, mappings(t, name))
	}
}
