package child

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/pprof"

	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/loadtest/internal/delay"
	"github.com/shuffled-dev/shuffled/loadtest/internal/trap"
	"github.com/shuffled-dev/shuffled/server"
)

// Main does a child's work and exits, if this process is one. Otherwise it returns.
func Main() {
	if len(os.Args) != 2 || os.Args[1] != argument {
		return
	}
	signal.Ignore(os.Interrupt) // Ctrl-C reaches the parent too, which stops its children
	replies := json.NewEncoder(os.Stdout)
	if err := serve(json.NewDecoder(os.Stdin), replies); err != nil {
		_ = replies.Encode(reply{Error: err.Error()}) // the parent may be gone
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(questions *json.Decoder, replies *json.Encoder) (err error) {
	var c Config
	if err := questions.Decode(&c); err != nil {
		return err
	}
	stopProfile, err := Profile(c.CPUProfile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopProfile()) }()
	var snare trap.Trap
	if c.Traps {
		disk.Wrap = snare.Wrap
	}
	start := startDaemon
	if c.Relay {
		start = startRelay
	} else if c.ProxyTo != "" {
		start = startProxy
	}
	addr, stop, err := start(c)
	if err != nil {
		return err
	}
	if !c.Traps { // or it might wait for a call that is held
		defer stop()
	}
	for q, asked := (question{}), true; asked; asked = questions.Decode(&q) == nil {
		usage, err := OwnUsage()
		if err != nil {
			return err
		}
		if err := replies.Encode(reply{Addr: addr, Usage: usage, Trap: snare.Check(q.Orders)}); err != nil {
			return err
		}
		q = question{}
	}
	return nil
}

func startDaemon(c Config) (addr string, stop func(), err error) {
	debug.SetGCPercent(25) // as the shuffled command does
	config := server.Config{
		Listen: []string{c.Listen}, MemoryBytes: c.MemoryBytes, Loops: c.Loops, BufferTimeout: c.BufferTimeout, DataDir: c.DataDir,
	}
	if c.DataDir != "" {
		if err := watchOpenFiles(); err != nil {
			return "", nil, err
		}
	}
	if c.ForProducers != "" {
		config.Listen = append(config.Listen, c.ForProducers)
	}
	if c.Certificate != nil {
		certificate, err := tls.X509KeyPair(c.Certificate, c.Certificate)
		if err != nil {
			return "", nil, err
		}
		config.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	s, err := server.Start(config)
	if err != nil {
		return "", nil, err
	}
	return s.Addr(), s.Close, nil
}

func startProxy(c Config) (addr string, stop func(), err error) {
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return "", nil, err
	}
	go delay.Serve(listener, c.ProxyTo, c.Delay)
	return listener.Addr().String(), func() { listener.Close() }, nil
}

// Profile writes this process's CPU profile to path until stop is called. With no path
// it does nothing.
func Profile(path string) (stop func() error, err error) {
	if path == "" {
		return func() error { return nil }, nil
	}
	f, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("--cpuprofile: %w", err)
	}
	if err := pprof.StartCPUProfile(f); err != nil {
		f.Close()
		return nil, err
	}
	return func() error {
		pprof.StopCPUProfile()
		return f.Close()
	}, nil
}
