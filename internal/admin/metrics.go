package admin

import (
	"context"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const maxScrapes = 4

func metricsHandler(c *cache, exchanges int) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{c, exchanges}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// The body is small, and a compressor would take a megabyte.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: maxScrapes})
}

// collector turns a report into a fixed set of series, whose labels hold no users' text,
// and if asked to, a few more for each of so many exchanges.
type collector struct {
	cache     *cache
	exchanges int
}

// Describe sends nothing, which leaves the checks to each scrape.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	reading, err := c.cache.get(context.Background())
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	send := sender(out).send
	counter := func(name, help string, n uint64) { send(prometheus.CounterValue, name+"_total", help, float64(n), nil) }
	gauge := func(name, help string, value float64) { send(prometheus.GaugeValue, name, help, value, nil) }
	r := reading.report()

	counter("records", "Records received from producers.", r.Totals.Records)
	counter("received_bytes", "Bytes read from clients, after TLS and compression.", r.Totals.BytesIn)
	counter("sent_bytes", "Bytes written to clients, before TLS and compression.", r.Totals.BytesOut)
	counter("shared_bytes", "Bytes received and sent that went through shared memory.", r.Totals.BytesShared)
	counter("exchanges_declared", "Exchanges that a producer has declared.", r.Totals.Declared)
	counter("exchanges_failed", "Exchanges that have ended in an error.", r.Totals.Failed)
	counter("connections_refused", "Connections refused: a bad handshake, token or declaration, or a limit.", r.Totals.Refused)
	counter("connections_dropped", "Connections ended for silence, damage or a broken rule.", r.Totals.LinkErrors)

	draining := 0.0
	if r.Draining {
		draining = 1
	}
	gauge("draining", "1 once the daemon has begun to shut down.", draining)
	gauge("connections", "Connected producers and consumers.", float64(r.Connections))
	gauge("held_producers", "Producers that wait for a missing, stalled or slow consumer, or behind a barrier.", float64(r.load.heldProducers))
	gauge("unconfirmed_records", "Records that consumers have yet to confirm, counted once per consumer.", float64(r.load.unconfirmedRecords))
	gauge("lag_seconds", "Age of the oldest unconfirmed record.", r.load.lagSeconds)
	gauge("memory_budget_bytes", "The daemon's --memory.", float64(r.MemoryBytes))
	gauge("pool_used_bytes", "Segments in use, out of reserved and lent memory.", float64(r.Pool.UsedBytes))
	gauge("pool_shared_bytes", "Memory that is mapped together with clients, out of lent memory.", float64(r.Pool.SharedBytes))
	for state, bytes := range map[string]int{"reserved": r.Pool.ReservedBytes, "lent": r.Pool.LentBytes, "charged": r.Pool.ChargedBytes, "free": r.Pool.FreeBytes} {
		send(prometheus.GaugeValue, "pool_bytes", "The pool, by how it is claimed.", float64(bytes), prometheus.Labels{"state": state})
	}
	for _, cause := range causes {
		send(prometheus.GaugeValue, "exchanges", "Exchanges, by what is holding them back.", float64(r.causes[cause]), prometheus.Labels{"cause": string(cause)})
	}
	sender(out).store(r.Store)
	if c.exchanges > 0 {
		gauge("exchanges_without_series", "Exchanges beyond --exchange-metrics.", float64(sender(out).exchanges(r, c.exchanges)))
	}
}

type sender chan<- prometheus.Metric

func (s sender) send(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("shuffled_"+name, help, nil, labels), kind, value)
}

// exchanges sends the series of the worst few, and returns how many are left out.
func (s sender) exchanges(r *Report, limit int) (left int) {
	left = r.ExchangeCount - len(r.Exchanges)
	sent := map[runKey]bool{}
	for _, x := range r.Exchanges {
		key := runKey{printable(x.Name), printable(x.Run)} // a label must be valid UTF-8
		switch {
		case sent[key] || x.Past:
		case len(sent) == limit:
			left++
		default:
			sent[key] = true
			s.exchange(x, key)
		}
	}
	return left
}

func (s sender) exchange(x Exchange, key runKey) {
	labels := prometheus.Labels{"exchange": key.name, "run": key.run}
	s.send(prometheus.CounterValue, "exchange_records_total", "Records received from one exchange's producers.", float64(x.Records), labels)
	s.send(prometheus.GaugeValue, "exchange_held_producers", "One exchange's producers that wait because of a problem.", float64(x.load.heldProducers), labels)
	s.send(prometheus.GaugeValue, "exchange_unconfirmed_records", "Records that one exchange's consumers have yet to confirm.", float64(x.load.unconfirmedRecords), labels)
	s.send(prometheus.GaugeValue, "exchange_lag_seconds", "Age of one exchange's oldest unconfirmed record.", x.load.lagSeconds, labels)
	for _, cause := range causes {
		if slices.ContainsFunc(x.Problems, func(p Problem) bool { return p.Cause == cause }) {
			labels["cause"] = string(cause)
			s.send(prometheus.GaugeValue, "exchange_problem", "1 for each kind of problem that an exchange has.", 1, labels)
		}
	}
}
