// Package admin is the daemon's HTTP port: probes, metrics, status and a page, with the
// diagnosis that they share and a client for it.
//
// No request waits on an event loop itself, and the port's memory is bounded whatever
// its clients do. A [Server] is safe for concurrent use.
package admin

import (
	"embed"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"
)

const (
	maxConnections = 32
	maxHeaderBytes = 16 << 10
	// maxStatusWrites bounds the old reports that slow readers can keep alive.
	maxStatusWrites = 2

	readTimeout  = 5 * time.Second
	writeTimeout = 10 * time.Second
	idleTimeout  = time.Minute

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

//go:embed page
var page embed.FS

// Config connects the port to a daemon.
type Config struct {
	// Snapshot asks every loop for its state, and may block.
	Snapshot func() (Snapshot, error)
	// Draining must not block.
	Draining func() bool

	Token    string
	Insecure bool
	Pprof    bool
	// ExchangeMetrics is how many exchanges get series of their own, the worst first.
	ExchangeMetrics int
	Log             zerolog.Logger
}

// Server is a running admin port.
type Server struct {
	config       Config
	cache        cache
	statusWrites *semaphore.Weighted
	http         http.Server
	serving      sync.WaitGroup

	mu    sync.Mutex
	conns []net.Conn // the one that has been quiet for longest first
}

// Serve takes over l and answers on it until Close.
func Serve(l net.Listener, c Config) *Server {
	s := &Server{config: c, cache: cache{take: c.Snapshot}, statusWrites: semaphore.NewWeighted(maxStatusWrites)}
	s.http = http.Server{
		Handler: s.routes(l.Addr()), ConnState: s.track, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ErrorLog: log.New(c.Log.With().Str(zerolog.LevelFieldName, zerolog.LevelWarnValue).Logger(), "admin port: ", 0),
	}
	s.serving.Go(func() {
		if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			c.Log.Error().Err(err).Msg("the admin port has stopped")
		}
	})
	return s
}

// Close ends the listener and every connection.
func (s *Server) Close() {
	s.http.Close()
	s.serving.Wait()
}

// track makes room for a new connection by closing the quietest. Making it wait would
// let idle connections keep probes out, and so get the daemon restarted.
func (s *Server) track(c net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.conns, c)
	if i >= 0 {
		s.conns = slices.Delete(s.conns, i, i+1)
	}
	if state == http.StateNew || i >= 0 && state != http.StateClosed {
		s.conns = append(s.conns, c)
	}
	if len(s.conns) > maxConnections {
		s.conns[0].Close()
		s.conns = slices.Delete(s.conns, 0, 1)
	}
}

func (s *Server) routes(addr net.Addr) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.healthz)
	mux.HandleFunc("GET /readyz", s.readyz)
	mux.Handle("GET /metrics", metricsHandler(&s.cache, s.config.ExchangeMetrics))

	guarded := func(pattern string, h http.HandlerFunc) { mux.Handle(pattern, s.config.guard(addr, h)) }
	guarded("GET /status", s.status)
	files, _ := page.ReadDir("page") // it is embedded
	for _, file := range files {
		path := strings.Replace(file.Name(), "index.html", "{$}", 1)
		guarded("GET /"+path, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/"+file.Name()) })
	}
	if s.config.Pprof {
		guarded("GET /debug/pprof/{name...}", profile)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (s *Server) healthz(w http.ResponseWriter, r *http.Request) {
	if _, err := s.cache.get(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s *Server) readyz(w http.ResponseWriter, r *http.Request) {
	if s.config.Draining() {
		http.Error(w, "the daemon is shutting down", http.StatusServiceUnavailable)
		return
	}
	s.healthz(w, r)
}

func (s *Server) status(w http.ResponseWriter, r *http.Request) {
	if s.statusWrites.Acquire(r.Context(), 1) != nil {
		return // the client has gone
	}
	defer s.statusWrites.Release(1)
	var body []byte
	reading, err := s.cache.get(r.Context())
	if err == nil {
		body, err = reading.json(r.URL.Query().Get("exchange"))
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}
