package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/certs"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
)

// linkFlags are how send and recv talk to a daemon. The defaults are the Go client's.
type linkFlags struct {
	Compression string        `group:"Link" enum:"none,s2,zstd" default:"none" placeholder:"CODEC" help:"none (the default), s2 (faster) or zstd (smaller)."`
	Checksum    string        `group:"Link" enum:"auto,on,off" default:"auto" placeholder:"WHEN" help:"Protect records with a CRC-32: on, off or auto (the default: on plain links that leave the machine)."`
	Timeout     time.Duration `group:"Link" placeholder:"D" help:"Drop a link that is silent for this long, and make it again. Default: a third of --grace, from 2s to 10s."`
	Grace       time.Duration `group:"Link" default:"60s" help:"How long to wait for the daemon, or for a lost client to return."`
	Label       string        `group:"Link" placeholder:"TEXT" help:"This client's name in errors and status. Default: host name and process id."`
	Buffer      byteSize      `group:"Link" placeholder:"SIZE" help:"Most that is kept unconfirmed or read ahead. Default: 2MiB, and up to 16MiB when sending to over 64 consumers."`

	NoSharedMemory bool `group:"Link" help:"Keep records on a Unix socket, instead of sharing memory with the daemon."`

	Security securityFlags `embed:""`
}

// securityFlags are how a client proves itself to a daemon, and checks the daemon.
type securityFlags struct {
	TokenFile     string `group:"Security" placeholder:"FILE" help:"File with the daemon's token. Or put the token itself in SHUFFLED_TOKEN."`
	TLS           bool   `group:"Security" name:"tls" help:"Use TLS. Each flag below implies this."`
	TLSCA         string `group:"Security" name:"tls-ca" placeholder:"FILE" help:"Authorities that sign the daemon's certificate, in PEM form. Default: the system's."`
	TLSCert       string `group:"Security" name:"tls-client-cert" placeholder:"FILE" help:"Client certificate, in PEM form."`
	TLSKey        string `group:"Security" name:"tls-client-key" placeholder:"FILE" help:"Its private key."`
	TLSServerName string `group:"Security" name:"tls-server-name" placeholder:"NAME" help:"Name on the daemon's certificate. Default: the host in --addr."`
}

var (
	codecs    = map[string]client.Compression{"none": client.CompressionNone, "s2": client.CompressionS2, "zstd": client.CompressionZstd}
	checksums = map[string]client.Checksum{"auto": client.ChecksumAuto, "on": client.ChecksumOn, "off": client.ChecksumOff}
)

func (f *linkFlags) options(screen *console, addrs ...string) (client.Options, error) {
	o, err := f.Security.options(screen, addrs)
	o.Compression, o.Checksum, o.NoSharedMemory = codecs[f.Compression], checksums[f.Checksum], f.NoSharedMemory
	o.Timeout, o.Grace, o.Label, o.BufferBytes = f.Timeout, f.Grace, f.Label, int(f.Buffer)
	return o, err
}

func (f *securityFlags) options(screen *console, addrs []string) (o client.Options, err error) {
	if o.Token, err = loadToken(f.TokenFile); err != nil {
		return o, err
	}
	if o.TLS, err = f.tlsConfig(screen, addrs); err != nil {
		return o, err
	}
	if i := slices.IndexFunc(addrs, leavesMachine); i >= 0 && o.Token != "" && o.TLS == nil {
		screen.note("warning: the token goes to %s in clear text; use --tls unless the network is trusted", addrs[i])
	}
	return o, nil
}

// tlsConfig returns nil if no flag asks for TLS.
func (f *securityFlags) tlsConfig(screen *console, addrs []string) (*tls.Config, error) {
	if (f.TLSCert == "") != (f.TLSKey == "") {
		return nil, usageError(errors.New("--tls-client-cert and --tls-client-key go together: give both"))
	}
	if !f.TLS && f.TLSCA == "" && f.TLSCert == "" && f.TLSServerName == "" {
		return nil, nil
	}
	hosts := []string{f.TLSServerName}
	if f.TLSServerName == "" {
		for _, addr := range addrs {
			host, _, _ := net.SplitHostPort(addr) // the client refuses a bad address
			hosts = append(hosts, host)
		}
	}
	config, err := certs.Client(certs.Files{Cert: f.TLSCert, Key: f.TLSKey, CA: f.TLSCA, Warn: func(err error) {
		screen.note("warning: keeping the last good certificates: %v", err)
	}}, hosts)
	if err != nil {
		return nil, fmt.Errorf("TLS: %w", err)
	}
	config.ServerName = f.TLSServerName
	return config, nil
}

// loadToken returns the token in path or, if that is empty, in the environment.
func loadToken(path string) (string, error) {
	if path == "" {
		return strings.TrimRight(os.Getenv("SHUFFLED_TOKEN"), "\r\n"), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 2*frame.MaxTokenBytes))
	switch token := strings.TrimRight(string(text), "\r\n"); {
	case err != nil:
		return "", fmt.Errorf("--token-file: %w", err)
	case token == "":
		return "", fmt.Errorf("--token-file %s is empty: put the token in it, or leave the flag out", path)
	case len(token) > frame.MaxTokenBytes:
		return "", fmt.Errorf("--token-file %s is over the limit of %d bytes: it must hold the token alone", path, frame.MaxTokenBytes)
	default:
		return token, nil
	}
}

// leavesMachine reports whether addr is valid and, on the face of it, beyond loopback.
func leavesMachine(addr string) bool {
	if network, _, _ := stream.SplitAddr(addr); network != "tcp" {
		return false
	}
	host, _, _ := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	return host != "localhost" && !ip.IsLoopback()
}
