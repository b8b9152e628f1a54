package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/shuffled-dev/shuffled/internal/stream"
)

// guard protects a route that shows users' text. The listener's address decides, not the
// peer's: a proxy on the same machine makes every peer look local.
func (c Config) guard(listener net.Addr, next http.HandlerFunc) http.HandlerFunc {
	local := stream.IsLocal(listener)
	return func(w http.ResponseWriter, r *http.Request) {
		switch token := presentedToken(r); {
		case c.Token != "" && sameToken(c.Token, token):
			next(w, r)
		case local && listener.Network() == "tcp" && !fixedHost(r.Host):
			http.Error(w, fmt.Sprintf("host %.100q is refused, since any web site could point its own name here: use localhost or an IP address", r.Host), http.StatusForbidden)
		case local || c.Token == "" && c.Insecure:
			next(w, r)
		case c.Token == "":
			http.Error(w, "the admin port can be reached from other machines, so it serves only probes and metrics: start the daemon with a token (--token-file or SHUFFLED_TOKEN), --admin on loopback, or --insecure", http.StatusForbidden)
		case token == "":
			challenge(w, "the daemon requires its token: set --token-file or SHUFFLED_TOKEN, or in a browser give it as the password")
		default:
			challenge(w, "the token is not the daemon's: check --token-file or SHUFFLED_TOKEN")
		}
	}
}

func challenge(w http.ResponseWriter, why string) {
	w.Header().Set("WWW-Authenticate", `Basic realm="shuffled: any user name, and the token as the password", charset="UTF-8"`)
	http.Error(w, why, http.StatusUnauthorized)
}

func presentedToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	_, password, _ := r.BasicAuth()
	return password
}

// sameToken compares digests, so that not even the length shows in the time taken.
func sameToken(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// fixedHost reports whether a Host header is one that DNS rebinding cannot produce.
func fixedHost(header string) bool {
	host := (&url.URL{Host: header}).Hostname()
	_, err := netip.ParseAddr(host)
	return err == nil || strings.EqualFold(host, "localhost")
}
