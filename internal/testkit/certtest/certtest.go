// Package certtest issues certificates for tests, and rotates them as Kubernetes does.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Volume is the paths of an authority, and of a certificate from it for either side of a
// link. The certificate is for 127.0.0.1 and daemon.test.
type Volume struct {
	CA, Cert, Key string
	link          string // a symlink to the directory that holds them
}

// New returns a volume with an authority of its own.
func New(t testing.TB) Volume {
	link := filepath.Join(t.TempDir(), "data")
	v := Volume{CA: filepath.Join(link, "ca.crt"), Cert: filepath.Join(link, "tls.crt"), Key: filepath.Join(link, "tls.key"), link: link}
	v.Rotate(t)
	return v
}

// Rotate replaces the authority and the certificate in one step.
func (v Volume) Rotate(t testing.TB) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	write := func(path, kind string, der []byte, err error) {
		check(err)
		check(os.WriteFile(filepath.Join(dir, filepath.Base(path)), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	write(v.Key, "PRIVATE KEY", der, err)

	expiry := time.Now().Add(time.Hour)
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, NotAfter: expiry, IsCA: true, BasicConstraintsValid: true}
	der, err = x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	write(v.CA, "CERTIFICATE", der, err)
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "leaf"}, NotAfter: expiry, DNSNames: []string{"daemon.test"}, IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der, err = x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), key)
	write(v.Cert, "CERTIFICATE", der, err)

	check(os.Symlink(dir, v.link+".new"))
	check(os.Rename(v.link+".new", v.link))
}

// Current returns paths that keep today's contents when v rotates.
func (v Volume) Current(t testing.TB) Volume {
	dir, err := os.Readlink(v.link)
	if err != nil {
		t.Fatal(err)
	}
	in := func(path string) string { return filepath.Join(dir, filepath.Base(path)) }
	return Volume{CA: in(v.CA), Cert: in(v.Cert), Key: in(v.Key)}
}
