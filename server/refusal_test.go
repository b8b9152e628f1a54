package server

import (
	"bufio"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/transport/accept"
)

func headerOnly(t frame.Type, length int) []byte {
	b := make([]byte, frame.HeaderBytes)
	frame.Header{Type: t, Length: length}.Put(b)
	return b
}

func TestBadFramesEndOnlyTheirOwnConnection(t *testing.T) {
	s, j := newDaemon(t, Config{Loops: 1}), newJob(t)
	bystander := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	j.consume(newConsumer(t, client.ConsumerConfig{}, s.Addr()))
	record := frame.AppendRecord(nil, []byte("k"), make([]byte, 60_000))
	for name, c := range map[string]struct {
		bytes []byte
		code  frame.Code
	}{
		"garbage":            {[]byte("GET / HTTP/1.1\r\n\r\n"), frame.CodeCorrupt},
		"unknown type":       {frame.AppendNumbers(nil, 99), frame.CodeMalformed},
		"wrong role":         {frame.Append(nil, frame.TypeConfirm, frame.Position{}), frame.CodeMalformed},
		"short":              {frame.AppendNumbers(nil, frame.TypeBacklog, 1), frame.CodeMalformed},
		"oversized batch":    {headerOnly(frame.TypeBatch, 1<<31), frame.CodeTooLarge},
		"oversized control":  {headerOnly(frame.TypeDone, 10_000), frame.CodeTooLarge},
		"impossible backlog": {frame.AppendNumbers(nil, frame.TypeBacklog, 1<<40, 1<<40), frame.CodeTooLarge},
		"beyond credit":      {append(batchFrame(frame.Batch{Count: 1, Body: record}), batchFrame(frame.Batch{Count: 1, Seq: 1, Body: record})...), frame.CodeOverrun},
		"large, no credit":   {headerOnly(frame.TypeBatch, 1<<20), frame.CodeOverrun},
		"released too much":  {frame.AppendNumbers(nil, frame.TypeRelease, 1<<30), frame.CodeOverrun},
		"gap":                {batchFrame(frame.Batch{Count: 1, Seq: 3, Body: record}), frame.CodeMalformed},
		"record cut short":   {batchFrame(frame.Batch{Count: 1, Body: record[:100]}), frame.CodeMalformed},
		"event, no feature":  {batchFrame(frame.Batch{Kind: frame.KindBarrier, Body: make([]byte, 8)}), frame.CodeUnsupported},
	} {
		t.Run(name, func(t *testing.T) {
			p := greetAs(t, s.Addr(), producerHello(name, 1))
			p.hear(frame.TypeCredit)
			p.say(c.bytes)
			wantError(t, p.lastWord(), c.code)
		})
	}
	j.produce(bystander, 0, 100, 100)
	j.wantClean(100)
}

func TestBadHellosAreToldWhatToChange(t *testing.T) {
	s := newDaemon(t, Config{Token: "right", MaxExchanges: 1})
	good := producerHello("x", 2)
	good.Token = "right"
	greetAs(t, s.Addr(), good).hear(frame.TypeWelcome)
	for _, c := range []struct {
		change func(*frame.Hello)
		code   frame.Code
		words  []string
	}{
		{func(h *frame.Hello) { h.Token = "wrong" }, frame.CodeUnauthorized, []string{"token"}},
		{func(h *frame.Hello) { h.Token = "" }, frame.CodeUnauthorized, []string{"sent none"}},
		{func(h *frame.Hello) { h.Exchange = strings.Repeat("n", 256) }, frame.CodeInvalid, []string{"256", "255"}},
		{func(h *frame.Hello) { h.Exchange = "y" }, frame.CodeLimit, []string{"1 exchanges", "--max-exchanges"}},
		{func(h *frame.Hello) { h.Declaration.Consumers = 40_000 }, frame.CodeInvalid, []string{"40000", "32768"}},
		{func(h *frame.Hello) { h.Declaration.Consumers = 3 }, frame.CodeConflict, []string{"consumers 1", "consumers 3"}},
		{func(h *frame.Hello) { h.Position.Index = 2 }, frame.CodeInvalid, []string{"index 2", "0 to 1"}},
		{func(h *frame.Hello) { h.Consumer = true }, frame.CodeInvalid, []string{"index 1", "1 consumers"}},
	} {
		hello := good
		hello.Position.Incarnation, hello.Position.Index = 2, 1
		c.change(&hello)
		wantError(t, greetAs(t, s.Addr(), hello).lastWord(), c.code, c.words...)
	}
	future := frame.Append(nil, frame.TypeHello, good)
	future[frame.HeaderBytes] = 2
	frame.Seal(future, frame.TypeHello, true)
	p := dialPeer(t, s.Addr())
	p.say(future)
	wantError(t, p.lastWord(), frame.CodeUnsupported, "version 2")
}

func TestConnectionsAndHandshakesAreLimited(t *testing.T) {
	wantError(t, dialPeer(t, newDaemon(t, Config{HandshakeTimeout: 20 * time.Millisecond}).Addr()).lastWord(), frame.CodeTimeout, "20ms")

	s := newDaemon(t, Config{MaxConnections: 1, HandshakeTimeout: time.Hour})
	for range accept.LobbySize + 10 { // silent ones cannot keep a real client out
		dialPeer(t, s.Addr())
	}
	greetAs(t, s.Addr(), producerHello("x", 1)).hear(frame.TypeWelcome)
	wantError(t, greetAs(t, s.Addr(), producerHello("y", 1)).lastWord(), frame.CodeLimit, "--max-connections")
}

func TestListeningHarmsNothing(t *testing.T) {
	dir, err := os.MkdirTemp("", "sh")
	ok(t, err)
	defer os.RemoveAll(dir)
	file, socket := filepath.Join(dir, "file"), filepath.Join(dir, "socket")
	ok(t, os.WriteFile(file, []byte("keep"), 0o600))
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	ok(t, err)
	stale.SetUnlinkOnClose(false)
	stale.Close()
	newDaemon(t, Config{Listen: []string{"unix:" + socket}})

	for addr, words := range map[string]string{
		"unix:" + dir: "other than a socket", "unix:" + file: "other than a socket", "unix:" + socket: "another process",
		"0.0.0.0:0": "--insecure", "nonsense": "host:port",
	} {
		if _, err := Start(Config{Listen: []string{addr}}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v", addr, err)
		}
	}
	if kept, err := os.ReadFile(file); string(kept) != "keep" {
		t.Fatalf("the file now holds %q, %v", kept, err)
	}
}

func TestRunningOutOfDescriptorsHarmsNothing(t *testing.T) {
	const child = "SHUFFLED_TEST_FEW_DESCRIPTORS"
	if os.Getenv(child) != "" {
		s := newDaemon(t, Config{Loops: 1, HandshakeTimeout: time.Hour, Logger: zerolog.New(os.Stdout).Level(zerolog.WarnLevel)})
		ok(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 40, Max: 40}))
		_, _ = os.Stdout.WriteString(s.Addr() + "\n")
		_, _ = os.Stdin.Read(make([]byte, 1)) // until the parent is done
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), child+"=1")
	stdin, err := cmd.StdinPipe()
	ok(t, err)
	stdout, err := cmd.StdoutPipe()
	ok(t, err)
	ok(t, cmd.Start())
	defer func() { stdin.Close(); ok(t, cmd.Wait()) }()
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	addr, j := lines.Text(), newJob(t)

	p := newProducer(t, client.ProducerConfig{Addr: addr, Consumers: 1})
	j.consume(newConsumer(t, client.ConsumerConfig{}, addr))
	ok(t, errors.Join(sendNumbered(j.ctx, p, 0, 1, 8), p.Flush(j.ctx)))
	var hogs []peer
	for range 60 {
		hogs = append(hogs, dialPeer(t, addr))
	}
	if lines.Scan(); !strings.Contains(lines.Text(), "ulimit -n") {
		t.Fatalf("the daemon logged %q", lines.Text())
	}
	j.produce(p, 1, 10_000, 1000)
	j.wantClean(10_000)
	for _, hog := range hogs {
		hog.Close()
	}
	j = newJob(t)
	j.produce(newProducer(t, client.ProducerConfig{Addr: addr, Consumers: 1}), 0, 10, 8)
	j.consume(newConsumer(t, client.ConsumerConfig{}, addr))
	j.wantClean(10)
}
