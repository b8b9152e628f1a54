package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/loadtest/internal/child"
)

// cluster is the daemons of a run, or its relay. It is for one goroutine at a time.
type cluster struct {
	addrs   []string
	daemons []*daemon      // none with --addr
	dir     string         // for Unix sockets
	data    string         // for the daemons' directories
	killed  child.Usage    // of the processes that are gone
	delay   *time.Duration // of a proxy before each daemon, if any
	fail    func(error)
}

type daemon struct {
	*child.Process
	proxy  *child.Process // nil without --delay
	config child.Config
	doomed atomic.Bool // its end is no surprise
}

// startCluster starts the daemons that o asks for, and calls fail if one dies.
func startCluster(o *options, certificate []byte, fail func(error)) (c *cluster, err error) {
	if len(o.Addr) > 0 {
		return &cluster{addrs: slices.Clone(o.Addr)}, nil
	}
	c = &cluster{addrs: make([]string, o.Daemons), daemons: make([]*daemon, o.Daemons), delay: o.Delay, fail: fail}
	if o.Unix || o.Sidecar {
		if c.dir, err = os.MkdirTemp("", "loadtest"); err != nil {
			return nil, err
		}
	}
	if o.Store {
		if c.data, err = os.MkdirTemp(o.DataDir, "loadtest"); err != nil {
			return nil, errors.Join(fmt.Errorf("--data-dir: %w", err), c.stop())
		}
	}
	for i := range o.Daemons {
		config := child.Config{
			Listen: "127.0.0.1:0", Relay: o.Relay, Certificate: certificate,
			MemoryBytes: int(o.Memory), Loops: o.Loops, BufferTimeout: o.BufferTimeout,
		}
		name := "daemon"
		if i > 0 {
			name = fmt.Sprint("daemon", i)
		}
		if socket := "unix:" + filepath.Join(c.dir, name); o.Unix {
			config.Listen = socket
		} else if o.Sidecar {
			config.ForProducers = socket
		}
		if o.Store {
			config.DataDir, config.Traps = c.dataDir(i), o.Chaos
		}
		config.CPUProfile = o.profilePath(name)
		if err := c.start(i, config); err != nil {
			return nil, errors.Join(err, c.stop())
		}
	}
	return c, nil
}

// addr returns where a producer or a consumer reaches a daemon that is running.
func (c *cluster) addr(i int, producer bool) string {
	if producer && len(c.daemons) > 0 {
		return cmp.Or(c.daemons[i].config.ForProducers, c.addrs[i])
	}
	return c.addrs[i]
}

func (c *cluster) dataDir(i int) string { return filepath.Join(c.data, fmt.Sprint(i)) }

func (o *options) profilePath(process string) string {
	if o.CPUProfile == "" {
		return ""
	}
	return o.CPUProfile + "." + process + ".pprof"
}

func (c *cluster) start(i int, config child.Config) error {
	p, err := child.Start(config)
	if err != nil {
		return fmt.Errorf("starting daemon %d: %w", i, err)
	}
	d := &daemon{Process: p, config: config}
	c.daemons[i], c.addrs[i] = d, p.Addr
	go c.watch(d, p, fmt.Sprint("daemon ", i))
	if c.delay == nil {
		return nil
	}
	if d.proxy, err = child.Start(child.Config{Listen: "127.0.0.1:0", ProxyTo: p.Addr, Delay: *c.delay}); err != nil {
		return fmt.Errorf("starting the proxy of daemon %d: %w", i, err)
	}
	c.addrs[i] = d.proxy.Addr
	go c.watch(d, d.proxy, fmt.Sprint("the proxy of daemon ", i))
	return nil
}

func (c *cluster) watch(d *daemon, p *child.Process, name string) {
	if <-p.Exited; !d.doomed.Load() {
		c.fail(fmt.Errorf("%s died", name))
	}
}

// doom comes before a daemon is ended, and ends its proxy.
func (d *daemon) doom() {
	d.doomed.Store(true)
	if d.proxy != nil {
		d.proxy.Kill()
	}
}

// kill sends a daemon SIGKILL, and returns what to start it again with.
func (c *cluster) kill(i int) (child.Config, error) {
	d := c.daemons[i]
	used, err := d.Usage()
	d.doom()
	d.Kill()
	c.daemons[i], c.killed = nil, combine(c.killed, used)
	return d.config, err
}

// usage returns the CPU time of all processes so far, and the highest peak of any.
func (c *cluster) usage() (child.Usage, error) {
	total := c.killed
	for _, d := range c.daemons {
		if d == nil {
			continue
		}
		u, err := d.Usage()
		if err != nil {
			return total, err
		}
		total = combine(total, u)
	}
	return total, nil
}

func combine(a, b child.Usage) child.Usage {
	return child.Usage{CPU: a.CPU + b.CPU, PeakRSSBytes: max(a.PeakRSSBytes, b.PeakRSSBytes), PeakOpenFiles: max(a.PeakOpenFiles, b.PeakOpenFiles)}
}

func (c *cluster) stop() (err error) {
	for i, d := range c.daemons {
		if d == nil {
			continue
		}
		d.doom()
		if e := d.Stop(); e != nil {
			err = errors.Join(err, fmt.Errorf("daemon %d: %w", i, e))
		}
	}
	return errors.Join(err, os.RemoveAll(c.dir), os.RemoveAll(c.data))
}
