package server

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// The clients here are written from docs/protocol.md, and then break its rules.

// besideAHealthyExchange returns a daemon on which another exchange runs until the test ends, and must be clean.
func besideAHealthyExchange(t *testing.T) *Server {
	t.Parallel()
	s := newSidecar(t, Config{Loops: 1})
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Exchange: "healthy", Consumers: 1})
	c := newConsumer(t, client.ConsumerConfig{Exchange: "healthy", ReadOnly: true}, s.Addr())
	var over atomic.Bool
	var received tally
	sent, done := 0, make(chan error, 2)
	ctx := context.WithoutCancel(t.Context()) // they finish during cleanup
	go func() { done <- received.drain(ctx, c) }()
	go func() {
		var err error
		for ; err == nil && (sent == 0 || !over.Load()); sent += 100 {
			err = sendNumbered(ctx, p, sent, sent+100, 1000)
			time.Sleep(time.Millisecond)
		}
		done <- errors.Join(err, p.Close(ctx))
	}()
	t.Cleanup(func() {
		over.Store(true)
		ok(t, errors.Join(<-done, <-done))
		check.Equal(t, received.count, sent)
	})
	return s
}

func newMemfd(t *testing.T, size, seals int) (fd int) {
	fd, err := unix.MemfdCreate("test", unix.MFD_ALLOW_SEALING|unix.MFD_CLOEXEC)
	ok(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	ok(t, unix.Ftruncate(fd, int64(size)))
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	ok(t, err)
	return fd
}

func greetSharing(t *testing.T, s *Server, h frame.Hello, fds ...int) (peer, *net.UnixConn) {
	c, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: strings.TrimPrefix(s.Addr(), "unix:")})
	ok(t, err)
	t.Cleanup(func() { c.Close() })
	ok(t, c.SetDeadline(time.Now().Add(patienceInTests)))
	h.Features |= wire.FeatureShared
	_, _, err = c.WriteMsgUnix(frame.Append(nil, frame.TypeHello, h), unix.UnixRights(fds...), nil)
	ok(t, err)
	return peer{t, c}, c
}

const outboxBytes = 128 << 10

// withOutbox is a producer that has been welcomed, and has credit.
type withOutbox struct {
	peer
	fd     int
	outbox []byte
	unmap  func()
}

func greetWithOutbox(t *testing.T, s *Server, h frame.Hello) withOutbox {
	p := withOutbox{fd: newMemfd(t, outboxBytes, unix.F_SEAL_SHRINK)}
	var err error
	p.outbox, err = unix.Mmap(p.fd, 0, outboxBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	ok(t, err)
	outbox := p.outbox
	p.unmap = sync.OnceFunc(func() { ok(t, unix.Munmap(outbox)) }) // a second time, the address could be another test's
	t.Cleanup(p.unmap)
	p.peer, _ = greetSharing(t, s, h, p.fd)
	welcome, err := frame.ParseWelcome(p.hear(frame.TypeWelcome))
	ok(t, err)
	check.Equal(t, welcome.Features, wire.FeatureShared)
	p.hear(frame.TypeCredit)
	return p
}

// put builds a batch at the start of the outbox, and returns its length.
func (p withOutbox) put(b frame.Batch) uint64 {
	f := batchFrame(b)
	frame.Seal(f, frame.TypeBatch, false)
	return uint64(copy(p.outbox, f))
}

func (p withOutbox) point(offset, length uint64) {
	p.say(frame.AppendNumbers(nil, wire.TypeOutbox, offset, length))
}

func oneRecord(value string) frame.Batch {
	return frame.Batch{Count: 1, Body: frame.AppendRecord(nil, nil, []byte(value))}
}

func TestAnOutboxThatCouldBeTruncatedIsRefused(t *testing.T) {
	s := besideAHealthyExchange(t)
	file, err := os.Create(t.TempDir() + "/file")
	ok(t, errors.Join(err, file.Truncate(outboxBytes)))
	defer file.Close()
	reader, writer, err := os.Pipe()
	ok(t, err)
	defer reader.Close()
	defer writer.Close()
	for _, fd := range []int{newMemfd(t, outboxBytes, unix.F_SEAL_GROW), int(file.Fd()), int(reader.Fd())} {
		p, _ := greetSharing(t, s, producerHello("x", 1), fd)
		wantError(t, p.lastWord(), frame.CodeInvalid, "truncated", "F_SEAL_SHRINK")
	}
	for _, size := range []int{0, wire.MaxSharedBytes + 1} {
		p, _ := greetSharing(t, s, producerHello("x", 1), newMemfd(t, size, unix.F_SEAL_SHRINK))
		wantError(t, p.lastWord(), frame.CodeTooLarge, fmt.Sprintf("has %d bytes", size), fmt.Sprint(wire.MaxSharedBytes))
	}
}

func TestWithoutADescriptorThereIsNoOutbox(t *testing.T) {
	p, _ := greetSharing(t, besideAHealthyExchange(t), producerHello("x", 1))
	welcome, err := frame.ParseWelcome(p.hear(frame.TypeWelcome))
	ok(t, err)
	check.Equal(t, welcome.Features, 0)
	p.say(frame.AppendNumbers(nil, wire.TypeOutbox, 0, 40))
	wantError(t, p.lastWord(), frame.CodeMalformed, "type 20")
}

func TestDescriptorsThatNobodyAskedForAreClosed(t *testing.T) {
	s := besideAHealthyExchange(t)
	reader, writer, err := os.Pipe()
	ok(t, err)
	defer reader.Close()
	extra := int(writer.Fd())
	p, conn := greetSharing(t, s, producerHello("x", 1), newMemfd(t, outboxBytes, unix.F_SEAL_SHRINK), extra, extra, extra)
	p.hear(frame.TypeWelcome)
	_, _, err = conn.WriteMsgUnix(frame.AppendNumbers(nil, frame.TypeHeartbeat), unix.UnixRights(extra), nil)
	ok(t, errors.Join(err, writer.Close(), reader.SetReadDeadline(time.Now().Add(patienceInTests))))
	_, err = reader.Read(make([]byte, 1))
	check.Prints(t, err, "EOF")
}

func TestBadOffsetsEndOnlyThatConnection(t *testing.T) {
	s := besideAHealthyExchange(t)
	for i, c := range []struct {
		offset, length uint64
		words          string
	}{
		{outboxBytes, 1, "outside the outbox"}, {0, outboxBytes + 1, "outside the outbox"}, {math.MaxUint64, 2, "outside the outbox"},
		{8, math.MaxUint64 - 4, "outside the outbox"}, {1 << 63, 1 << 63, "outside the outbox"},
		{1, 38, "where the producer said"}, {0, 38, "where the producer said"}, {0, 40, "where the producer said"}, {outboxBytes - 1, 1, "where the producer said"},
	} {
		p := greetWithOutbox(t, s, producerHello(fmt.Sprint("x", i), 1))
		check.Equal(t, p.put(oneRecord("hello")), 39)
		p.point(c.offset, c.length)
		wantError(t, p.lastWord(), frame.CodeMalformed, c.words)
	}
	p := greetWithOutbox(t, s, producerHello("large", 1))
	frame.Header{Type: frame.TypeBatch, Length: 2 << 20}.Put(p.outbox)
	p.point(0, outboxBytes)
	wantError(t, p.lastWord(), frame.CodeTooLarge, "2097152 bytes, limit")
	p = greetWithOutbox(t, s, producerHello("control", 1))
	p.point(0, uint64(copy(p.outbox, frame.AppendNumbers(nil, wire.TypeOutbox, 0, 28))))
	wantError(t, p.lastWord(), frame.CodeMalformed, "where the producer said")
}

func TestAnOutboxIsReadSafelyAfterItsProducerTearsItDown(t *testing.T) {
	s := besideAHealthyExchange(t)
	p, c := greetWithOutbox(t, s, producerHello("x", 1)), newConsumer(t, client.ConsumerConfig{ReadOnly: true}, s.Addr())
	n := p.put(oneRecord("hello"))
	check.Equal(t, unix.Ftruncate(p.fd, 0), error(unix.EPERM))
	p.unmap()
	p.point(0, n)
	r, err := c.Next(testContext(t))
	ok(t, err)
	check.Equal(t, string(r.Value), "hello")
	ok(t, unix.Fallocate(p.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, outboxBytes))
	p.point(0, n)
	wantError(t, p.lastWord(), frame.CodeMalformed, "where the producer said")
}

func TestAProducerThatScribblesSpoilsOnlyItsOwnRecords(t *testing.T) {
	s, j := besideAHealthyExchange(t), newJob(t)
	hello := producerHello("x", 0)
	hello.Declaration.KeyType, hello.Position.Index = uint8(selector.Int64), 1
	honest := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Open: true, Consumers: 1, KeyType: selector.Int64})
	c := newConsumer(t, client.ConsumerConfig{ReadOnly: true}, s.Addr())
	const rounds = 300
	j.group.Go(func() error {
		for l := (tally{}); l.count < rounds; {
			switch r, err := c.Next(j.ctx); {
			case err != nil:
				return err
			case len(r.Key) != 8:
				return fmt.Errorf("a key has %d bytes", len(r.Key))
			case r.Producer == 0:
				if err := l.add(r); err != nil {
					return err
				}
			}
		}
		return nil
	})
	for round := range rounds {
		record := frame.AppendRecord(nil, make([]byte, 8), make([]byte, 8+round%2*400))
		batch := frame.Batch{Count: 60_000 / len(record), Body: bytes.Repeat(record, 60_000/len(record))}
		hello.Position.Incarnation, hello.Grace = uint64(1+round), time.Millisecond
		p := greetWithOutbox(t, s, hello)
		n := p.put(batch)
		p.point(0, n)
		for began := time.Now(); time.Since(began) < 200*time.Microsecond; { // lengths come and go
			length := p.outbox[32+len(record)*rand.IntN(batch.Count):]
			binary.LittleEndian.PutUint16(length, uint16(rand.Uint32()))
			_ = time.Now()
			copy(length, record[:2])
		}
		p.Close()
		ok(t, sendNumbered(j.ctx, honest, round, round+1, 100))
	}
	ok(t, j.group.Wait())
}

// greetForRing is a consumer that returns the descriptor, id and size of its first ring.
func greetForRing(t *testing.T, s *Server) (p peer, fd int, id, size uint64) {
	p, conn := greetSharing(t, s, frame.Hello{Consumer: true, Exchange: "x", Timeout: time.Minute, Grace: time.Minute, Position: frame.Position{Incarnation: 5}})
	p.hear(frame.TypeDeclaration)
	p.say(frame.AppendNumbers(nil, frame.TypeCredit, 1<<40))
	var stream []byte
	for b, control := make([]byte, 4096), make([]byte, unix.CmsgSpace(4)); size == 0; {
		n, controlBytes, _, _, err := conn.ReadMsgUnix(b, control)
		ok(t, err)
		if messages, _ := unix.ParseSocketControlMessage(control[:controlBytes]); len(messages) > 0 {
			fds, _ := unix.ParseUnixRights(&messages[0])
			fd = fds[0]
		}
		for stream = append(stream, b[:n]...); ; {
			h, payload, err := frame.Decode(stream, 1<<20)
			if err != nil {
				break
			}
			if stream = stream[frame.HeaderBytes+len(payload):]; h.Type == wire.TypeRing {
				ok(t, frame.ParseNumbers(payload, &id, &size))
			}
		}
	}
	return p, fd, id, size
}

func TestAConsumerCanOnlyReadItsOwnRing(t *testing.T) {
	s, earlier := besideAHealthyExchange(t), newJob(t)
	earlier.produce(newProducer(t, client.ProducerConfig{Addr: s.Addr(), Exchange: "earlier", Consumers: 1}), 0, 1000, 1000) // fills segments of the pool
	earlier.consume(newConsumer(t, client.ConsumerConfig{Exchange: "earlier"}, s.addrs[1]))
	earlier.wantClean(1000)
	producer := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	ok(t, producer.Send(testContext(t), nil, []byte("hello")))
	until(t, "it has arrived", func() bool { return statusOf(s, "x").Records == 1 })
	p, fd, id, size := greetForRing(t, s)
	defer unix.Close(fd)

	ring, err := unix.Mmap(fd, 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	ok(t, err)
	defer func() { _ = unix.Munmap(ring) }()
	check.Equal(t, string(bytes.TrimRight(ring[frame.RunHeaderBytes:], "\x00")), "\x00\x05hello")
	again, err := unix.Open(fmt.Sprint("/proc/self/fd/", fd), unix.O_RDWR|unix.O_CLOEXEC, 0)
	ok(t, err)
	defer unix.Close(again)
	for _, fd := range []int{fd, again} {
		_, mapErr := unix.Mmap(fd, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		_, writeErr := unix.Pwrite(fd, []byte{1}, 0)
		for what, err := range map[string]error{
			"map it for writing": mapErr, "write it": writeErr, "truncate it": unix.Ftruncate(fd, 0), "grow it": unix.Ftruncate(fd, 1<<30),
			"punch a hole": unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 4096),
			"unprotect it": unix.Mprotect(ring, unix.PROT_READ|unix.PROT_WRITE),
		} {
			if err == nil {
				t.Errorf("a consumer can %s", what)
			}
		}
	}
	for _, numbers := range [][]uint64{{id, math.MaxUint64}, {id, 0}, {id + 1, 7}, {id - 1, math.MaxUint64}, {id}} {
		p.say(frame.AppendNumbers(nil, wire.TypeRingDone, numbers...))
	}
	wantError(t, p.lastWord(), frame.CodeMalformed, "ends before its last field")
}

func TestARingStaysChargedAndIntactUntilItsConsumerLetsGo(t *testing.T) {
	t.Parallel()
	s, j := newSidecar(t, Config{}), newJob(t)
	producer := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	ok(t, sendNumbered(j.ctx, producer, 0, 1, 1000))
	until(t, "it has arrived", func() bool { return statusOf(s, "x").Records == 1 })
	_, fd, _, size := greetForRing(t, s)
	reopened, err := unix.Open(fmt.Sprint("/proc/self/fd/", fd), unix.O_RDONLY|unix.O_CLOEXEC, 0) // as a language without descriptors would
	ok(t, err)
	ring, err := unix.Mmap(reopened, 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	ok(t, errors.Join(err, unix.Close(fd), unix.Close(reopened)))
	before := bytes.Clone(ring)

	// It is frozen from here on, and is replaced.
	replacement := newConsumer(t, client.ConsumerConfig{ReadOnly: true}, s.Addr())
	first, err := replacement.Next(j.ctx)
	ok(t, err)
	check.Equal(t, first.Redelivered, true)
	j.produce(producer, 1, 10_000, 1000)
	j.consume(replacement)
	j.wantClean(10_000 - 1)
	until(t, "only that ring is left", func() bool { stats := s.shared.Pool.Stats(); return stats.Total-stats.Free() == int(size) })
	check.Equal(t, bytes.Equal(ring, before), true)
	ok(t, unix.Munmap(ring))
	wantIdle(t, s)
}
