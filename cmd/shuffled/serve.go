package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/certs"
	"github.com/shuffled-dev/shuffled/server"
)

type serveCmd struct {
	Listen []string `default:"${default_addr}" placeholder:"ADDR" help:"Where clients connect: host:port or unix:PATH. May be repeated. Default: ${default}."`
	Admin  string   `default:"127.0.0.1:7338" placeholder:"ADDR" help:"Where probes, metrics and status are served, or off. Default: ${default}."`
	Memory byteSize `placeholder:"SIZE" help:"Bound on the whole process, at least 32MiB. Default: three quarters of the container's limit, up to 4GiB, or 256MiB without one."`

	DataDir string        `group:"Stored exchanges" placeholder:"DIR" help:"Keep stored exchanges (send --store) in this directory. Without it they are refused."`
	Disk    diskSize      `group:"Stored exchanges" placeholder:"SIZE" help:"Bound on the daemon's files there. Default: what the disk holds."`
	Keep    time.Duration `group:"Stored exchanges" default:"24h" help:"Remove a stored run that has gone unused for this long."`

	DrainTimeout     time.Duration `group:"Stopping" default:"25s" help:"How long running work may go on after SIGTERM or Ctrl-C. A second signal ends it at once."`
	ExitWhenFinished bool          `group:"Stopping" help:"Exit once an exchange has been declared and none is left running."`

	TokenFile   string     `group:"Security" placeholder:"FILE" help:"File with the token that clients must present. Or put the token itself in SHUFFLED_TOKEN."`
	TLSCert     string     `group:"Security" name:"tls-cert" placeholder:"FILE" help:"Require TLS on TCP, with this certificate in PEM form. All three files are reloaded when they change."`
	TLSKey      string     `group:"Security" name:"tls-key" placeholder:"FILE" help:"Its private key."`
	TLSClientCA string     `group:"Security" name:"tls-client-ca" placeholder:"FILE" help:"Require client certificates signed by these authorities."`
	SocketMode  socketMode `group:"Security" placeholder:"MODE" help:"Permissions of Unix sockets, in octal, such as 660 to let the group connect. Default: as the umask allows."`
	Insecure    bool       `group:"Security" help:"Listen beyond loopback with neither a token nor client certificates."`

	Loops             int           `group:"Tuning and limits" placeholder:"N" help:"Event loops; one serves all of an exchange. Default: one per processor, up to 8."`
	BufferTimeout     time.Duration `group:"Tuning and limits" default:"0s" help:"Let records wait this long for fuller writes to a consumer."`
	BuffersPerChannel int           `group:"Tuning and limits" default:"2" help:"Segments of 32KiB that an exchange may borrow for each consumer."`
	FloatingBuffers   int           `group:"Tuning and limits" default:"256" help:"Segments that it may borrow besides."`
	MaxConnections    int           `group:"Tuning and limits" default:"16384" help:"Refuse clients beyond this number."`
	MaxExchanges      int           `group:"Tuning and limits" default:"4096" help:"Refuse exchanges beyond this number."`
	HandshakeTimeout  time.Duration `group:"Tuning and limits" default:"5s" help:"How long a new connection has to say hello."`
	NoSharedMemory    bool          `group:"Tuning and limits" help:"Keep records on the socket, even for clients on a Unix socket that could share memory."`

	LogLevel        string `group:"Diagnostics" enum:"debug,info,warn,error" default:"info" placeholder:"LEVEL" help:"debug, info (the default), warn or error."`
	LogFormat       string `group:"Diagnostics" enum:"auto,console,json" default:"auto" placeholder:"FORMAT" help:"console, json or auto (the default: console on a terminal)."`
	SampleKeys      bool   `group:"Diagnostics" help:"Name hot keys in status. This shows parts of users' data there."`
	ExchangeMetrics int    `group:"Diagnostics" placeholder:"N" help:"Give up to N exchanges (at most 64, the worst first) metrics of their own. This shows their names to anyone who can reach the admin address."`
	Pprof           bool   `group:"Diagnostics" help:"Serve Go's profiles on the admin address."`
}

func (*serveCmd) Help() string {
	return `After SIGTERM the daemon fails readiness, lets running work finish, and exits 0 only if nothing is left undelivered.

Examples:

  shuffled serve
  shuffled serve --listen unix:shuffled.sock --admin off --memory 64MiB
  shuffled serve --data-dir shuffled-data --disk 200GB
  shuffled serve --listen :7337 --token-file token \
      --tls-cert tls.crt --tls-key tls.key`
}

func (c *serveCmd) Validate() error {
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together: give both")
	case c.TLSClientCA != "" && c.TLSCert == "":
		return errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	case c.BuffersPerChannel == 0 || c.FloatingBuffers == 0:
		return errors.New("--buffers-per-channel and --floating-buffers must be at least 1")
	case c.Keep <= 0:
		return fmt.Errorf("--keep is %v, and must be above 0", c.Keep)
	case c.DrainTimeout < 0:
		return fmt.Errorf("--drain-timeout is %v, and cannot be negative", c.DrainTimeout)
	}
	return nil
}

func (c *serveCmd) Run(ctx context.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25) // the memory budget leaves little room for garbage
	}
	log, queue := c.logger()
	defer queue.close(logPatience)
	if err := c.serve(ctx, log); err != nil {
		log.Error().Err(err).Msg("exiting")
		return exitError{error: err, code: exitFailure, quiet: true}
	}
	log.Info().Msg("stopped")
	return nil
}

func (c *serveCmd) logger() (zerolog.Logger, *logQueue) {
	var out io.Writer = os.Stderr
	if terminal := isTerminal(os.Stderr); c.LogFormat == "console" || c.LogFormat == "auto" && terminal {
		out = zerolog.ConsoleWriter{Out: os.Stderr, NoColor: !terminal, TimeFormat: time.TimeOnly}
	}
	level, _ := zerolog.ParseLevel(c.LogLevel) // the parser has checked it
	queue := newLogQueue(out)
	return zerolog.New(queue).Level(level).With().Timestamp().Logger(), queue
}

func (c *serveCmd) serve(ctx context.Context, log zerolog.Logger) error {
	config, err := c.config(log)
	if err != nil {
		return err
	}
	s, err := server.Start(config)
	if err != nil {
		return err
	}
	defer s.Close()
	if i := slices.IndexFunc(c.Listen, leavesMachine); i >= 0 && config.Token != "" && config.TLS == nil {
		log.Warn().Str("address", c.Listen[i]).Msg("clients send the token in clear text; give --tls-cert and --tls-key unless the network is trusted")
	}
	if c.ExitWhenFinished {
		if err := s.Wait(ctx); ctx.Err() == nil {
			return err
		}
	}
	<-ctx.Done()
	drain, cancel := context.WithTimeout(interruptible(), c.DrainTimeout)
	defer cancel()
	log.Info().Stringer("timeout", c.DrainTimeout).Str("reason", context.Cause(ctx).Error()).Msg("draining")
	return s.Shutdown(drain)
}

func (c *serveCmd) config(log zerolog.Logger) (config server.Config, err error) {
	config = server.Config{
		Listen: c.Listen, MemoryBytes: int(c.Memory), Loops: c.Loops, Insecure: c.Insecure, SocketMode: fs.FileMode(c.SocketMode),
		DataDir: c.DataDir, DiskBytes: int64(c.Disk), Keep: c.Keep,
		BufferTimeout: c.BufferTimeout, BuffersPerChannel: c.BuffersPerChannel, FloatingBuffers: c.FloatingBuffers,
		MaxConnections: c.MaxConnections, MaxExchanges: c.MaxExchanges, HandshakeTimeout: c.HandshakeTimeout,
		NoSharedMemory: c.NoSharedMemory, SampleKeys: c.SampleKeys, ExchangeMetrics: c.ExchangeMetrics, Pprof: c.Pprof, Logger: log,
	}
	if c.Admin != "off" {
		config.Admin = c.Admin
	}
	if config.Token, err = loadToken(c.TokenFile); err != nil {
		return config, err
	}
	config.TLS, err = c.tlsConfig(log)
	return config, err
}

// tlsConfig returns nil if there is no certificate.
func (c *serveCmd) tlsConfig(log zerolog.Logger) (*tls.Config, error) {
	if c.TLSCert == "" {
		return nil, nil
	}
	config, err := certs.Server(certs.Files{Cert: c.TLSCert, Key: c.TLSKey, CA: c.TLSClientCA, Warn: func(err error) {
		log.Warn().Err(err).Msg("keeping the last good certificates")
	}})
	if err != nil {
		return nil, fmt.Errorf("TLS: %w", err)
	}
	return config, nil
}
