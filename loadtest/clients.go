package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/certificate"
)

var codecs = map[string]client.Compression{"none": client.CompressionNone, "s2": client.CompressionS2, "zstd": client.CompressionZstd}

// clientOptions returns every client's settings and, under --tls, the certificate that
// the tool's own daemons must present.
func clientOptions(o *options) (c client.Options, pem []byte, err error) {
	c = client.Options{Compression: codecs[o.Compression], BufferBytes: int(o.Buffer), Timeout: o.Timeout, NoSharedMemory: o.NoSharedMemory}
	if o.Checksum {
		c.Checksum = client.ChecksumOn
	}
	if len(o.Addr) > 0 {
		if c.Token, err = readToken(o.TokenFile); err == nil && o.TLS {
			c.TLS, err = trustFile(o.TLSCA)
		}
	} else if o.TLS {
		c.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		pem, err = certificate.SelfSigned()
		c.TLS.RootCAs.AppendCertsFromPEM(pem)
	}
	return c, pem, err
}

func readToken(path string) (string, error) {
	if path == "" {
		return strings.TrimSpace(os.Getenv("SHUFFLED_TOKEN")), nil
	}
	token, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	return strings.TrimSpace(string(token)), nil
}

// trustFile trusts the certificates at path, or with no path the system's.
func trustFile(path string) (*tls.Config, error) {
	if path == "" {
		return &tls.Config{}, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", path)
	}
	return &tls.Config{RootCAs: roots}, nil
}
