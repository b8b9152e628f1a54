package certs_test

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/certs"
	"github.com/shuffled-dev/shuffled/internal/testkit/certtest"
)

func files(t *testing.T, v certtest.Volume) certs.Files {
	return certs.Files{Cert: v.Cert, Key: v.Key, CA: v.CA, Warn: func(err error) { t.Errorf("warned: %v", err) }}
}

func newServer(t *testing.T, f certs.Files) *tls.Config {
	t.Helper()
	config, err := certs.Server(f)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func newClient(t *testing.T, f certs.Files, host string) *tls.Config {
	t.Helper()
	config, err := certs.Client(f, []string{"daemon.test", host})
	if err != nil {
		t.Fatal(err)
	}
	config.ServerName = host
	return config
}

// handshake returns the client's error, or else the server's.
func handshake(t *testing.T, server, client *tls.Config) error {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	served := make(chan error)
	go func() {
		c, err := l.Accept()
		if err == nil {
			defer c.Close()
			err = tls.Server(c, server).Handshake()
		}
		served <- err
	}()
	c, err := tls.Dial("tcp", l.Addr().String(), client)
	if err == nil {
		defer c.Close()
	}
	return cmp.Or(err, <-served)
}

func TestClientChecksNameAndAuthority(t *testing.T) {
	v, stranger := certtest.New(t), certtest.New(t)
	server := newServer(t, files(t, v))
	for _, c := range []struct {
		host, ca string
		trusted  bool
	}{
		{"127.0.0.1", v.CA, true}, {"daemon.test", v.CA, true},
		{"127.0.0.2", v.CA, false}, {"other.test", v.CA, false}, {"", v.CA, false},
		{"daemon.test", stranger.CA, false}, {"daemon.test", "", false},
	} {
		f := files(t, v)
		f.CA = c.ca
		err := handshake(t, server, newClient(t, f, c.host))
		if _, refused := errors.AsType[*tls.CertificateVerificationError](err); c.trusted && err != nil || !c.trusted && !refused {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestBothSidesFollowRotation(t *testing.T) {
	v := certtest.New(t)
	old := v.Current(t)
	server, client := newServer(t, files(t, v)), newClient(t, files(t, v), "127.0.0.1")
	v.Rotate(t)
	current := v.Current(t)
	if err := handshake(t, server, newClient(t, files(t, current), "127.0.0.1")); err != nil {
		t.Errorf("the server did not rotate: %v", err)
	}
	if err := handshake(t, newServer(t, files(t, current)), client); err != nil {
		t.Errorf("the client did not rotate: %v", err)
	}
	old.CA = current.CA
	if handshake(t, server, newClient(t, files(t, old), "127.0.0.1")) == nil {
		t.Error("the server still accepts a certificate from the old authority")
	}
}

func TestLastGoodFilesStayInUse(t *testing.T) {
	v := certtest.New(t)
	var warnings []error
	f := files(t, v)
	f.Warn = func(err error) { warnings = append(warnings, err) }
	server, client := newServer(t, f), newClient(t, f, "127.0.0.1")
	if err := cmp.Or(os.WriteFile(v.Key, []byte("half written"), 0o600), os.Remove(v.CA)); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		if err := handshake(t, server, client); err != nil {
			t.Fatal(err)
		}
	}
	if len(warnings) != 4 {
		t.Errorf("want one warning for each side's key and authority, got %q", warnings)
	}
}

func TestBadFilesAreNamedAtStart(t *testing.T) {
	v := certtest.New(t)
	for want, f := range map[string]certs.Files{
		v.Key + ".gone":                 {Cert: v.Cert, Key: v.Key + ".gone"},
		"not a certificate and its key": {Cert: v.Key, Key: v.Cert},
		v.Key + " holds no certificate": {Cert: v.Cert, Key: v.Key, CA: v.Key},
	} {
		_, serverErr := certs.Server(f)
		_, clientErr := certs.Client(f, nil)
		for _, err := range []error{serverErr, clientErr} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}
