// Package certs builds TLS configurations that follow their PEM files as they rotate.
//
// The files are read at every handshake, by path, so a rewrite and a swapped symlink
// both take effect on the next connection. While they cannot be read or do not parse,
// the last good contents stay in use. The configurations are safe for concurrent use.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
)

// Files names one side's PEM files.
type Files struct {
	// Cert and Key are this side's identity. A client may have none.
	Cert, Key string
	// CA signs the other side's certificates. Without it a server asks for none, and a
	// client trusts the system's authorities.
	CA string
	// Warn is told, once for each new problem, that the last good contents stay in use.
	Warn func(error)
}

func (f Files) identity() (*watched[*tls.Certificate], error) {
	return watch(f.Warn, []string{f.Cert, f.Key}, func(pem [][]byte) (*tls.Certificate, error) {
		pair, err := tls.X509KeyPair(pem[0], pem[1])
		if err != nil {
			return nil, fmt.Errorf("%s and %s are not a certificate and its key in PEM form: %w", f.Cert, f.Key, err)
		}
		return &pair, nil
	})
}

func (f Files) authorities() (*watched[*x509.CertPool], error) {
	return watch(f.Warn, []string{f.CA}, func(pem [][]byte) (*x509.CertPool, error) {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(pem[0]) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", f.CA)
		}
		return pool, nil
	})
}

// Server returns a listener's configuration. With a CA it requires client certificates.
func Server(f Files) (*tls.Config, error) {
	identity, err := f.identity()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return identity.get(), nil },
		SessionTicketsDisabled: true, // a resumed session would skip the current certificates
	}
	if f.CA == "" {
		return config, nil
	}
	authorities, err := f.authorities()
	if err != nil {
		return nil, err
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, authorities.get()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current := config.Clone()
		current.ClientCAs = authorities.get()
		return current, nil
	}
	return config, nil
}

// Client returns a dialer's configuration, on which the caller sets ServerName. Hosts
// are the values that ServerName may take. A handshake does not record a name that is an
// IP address, so a server reached by one may show a certificate for any such in hosts.
func Client(f Files, hosts []string) (*tls.Config, error) {
	config := &tls.Config{}
	if f.Cert != "" {
		identity, err := f.identity()
		if err != nil {
			return nil, err
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return identity.get(), nil }
	}
	if f.CA == "" {
		return config, nil
	}
	authorities, err := f.authorities()
	if err != nil {
		return nil, err
	}
	// RootCAs cannot change once in use, so VerifyConnection does the check in its place.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := verify(state, authorities.get(), hosts); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	return config, nil
}

func verify(state tls.ConnectionState, roots *x509.CertPool, hosts []string) error {
	leaf, intermediates := state.PeerCertificates[0], x509.NewCertPool()
	for _, c := range state.PeerCertificates[1:] {
		intermediates.AddCert(c)
	}
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates}); err != nil {
		return err
	}
	if state.ServerName != "" {
		return leaf.VerifyHostname(state.ServerName)
	}
	mismatch := errors.New("the address has no host name to check")
	for _, host := range hosts {
		if _, err := netip.ParseAddr(host); err != nil {
			continue
		}
		if mismatch = leaf.VerifyHostname(host); mismatch == nil {
			break
		}
	}
	return mismatch
}
