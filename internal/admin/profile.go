package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"runtime/pprof"
	"strconv"
	"time"
)

const maxProfileSeconds = 300

// profile serves what `go tool pprof` asks for. Importing net/http/pprof instead would
// publish profiles on the default mux of every program that embeds the daemon.
func profile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if p := pprof.Lookup(name); p != nil {
		debug, _ := strconv.Atoi(r.FormValue("debug"))
		_ = p.WriteTo(w, debug) // fails only if the client has gone
		return
	}
	if name != "profile" {
		http.Error(w, "ask for /debug/pprof/profile, heap, allocs or goroutine", http.StatusNotFound)
		return
	}
	asked := cmp.Or(r.FormValue("seconds"), "30")
	seconds, err := strconv.Atoi(asked)
	if err != nil || seconds < 1 || seconds > maxProfileSeconds {
		http.Error(w, fmt.Sprintf("seconds is %.20q, and must be from 1 to %d", asked, maxProfileSeconds), http.StatusBadRequest)
		return
	}
	length := time.Duration(seconds) * time.Second
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + writeTimeout))
	if err := pprof.StartCPUProfile(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(length):
	case <-r.Context().Done():
	}
}
