package main

import "slices"

// A pairing is two contenders whose medians are compared, in each round that has both.
type pairing struct {
	label  string
	of, to string
	// metric, if set, is compared in place of the round's own.
	metric *metric
}

var pairings = []pairing{
	{label: "A call per record, against Flink", of: subject, to: "flink"},
	{label: "A call per record, against NATS", of: subject, to: "nats"},
	{label: "A call per record, as a share of batch calls", of: subject, to: "shuffled-batch"},
	{label: "Send and Next, as a share of batch calls", of: "shuffled-send", to: "shuffled-batch"},
	{label: "Batch calls, against batched NATS", of: "shuffled-batch", to: "nats-batched"},
	{label: "Batch calls, as a share of the relay", of: "shuffled-batch", to: "relay"},
	{label: "String keys, as a share of int64", of: "shuffled-string", to: "shuffled-batch"},
	{label: "TLS, as a share of plain", of: "shuffled-tls", to: "shuffled-batch"},
	{label: "Shared memory, a call per record, against Flink", of: "shuffled-shm", to: "flink"},
	{label: "Shared memory, batch calls, against TCP", of: "shuffled-shm-batch", to: "shuffled-batch"},
	{label: "The sidecar layout, batch calls, against TCP", of: "shuffled-sidecar", to: "shuffled-batch"},
	{label: "100 consumers, as a share of 4", of: "tool-100", to: "tool"},
	{label: "1,000 consumers, as a share of 4", of: "tool-1000", to: "tool"},
	{label: "4 members over 64 partitions, as a share of 4 consumers", of: "tool-members-64", to: "tool"},
	{label: "4 members over 1,024 partitions, as a share of 4 consumers", of: "tool-members-1024", to: "tool"},
	{label: "A round trip of 2 ms, as a share of none", of: "tool-2ms", to: "tool-0ms"},
	{label: "Rate, against the baseline", of: "tool", to: baseline},
	{label: "Shared memory, against the baseline", of: "tool-unix", to: baseline},
	{label: "The sidecar layout, against the baseline", of: "tool-sidecar", to: baseline},
	{label: "Flat-out p99 latency, against the baseline", of: "tool", to: baseline, metric: &latencyP99},
}

// A ratio is the outcome of a pairing: one median over the other.
type ratio struct {
	Label  string  `json:"label"`
	Of     string  `json:"of"`
	To     string  `json:"to"`
	Metric string  `json:"metric"`
	Value  float64 `json:"value"`

	column string // in the table
}

func ratios(w workload, entries []entry) (all []ratio) {
	find := func(name string) int {
		return slices.IndexFunc(entries, func(e entry) bool { return e.Contender == name })
	}
	for _, p := range pairings {
		of, to, metrics := find(p.of), find(p.to), w.metrics()
		if of < 0 || to < 0 {
			continue
		}
		if p.metric != nil {
			metrics = []metric{*p.metric}
		}
		for _, m := range metrics {
			r := ratio{Label: p.label, Of: p.of, To: p.to, Metric: m.field, column: w.String()}
			if w.paced() {
				r.column = m.name
			}
			if base := summarize(entries[to].Runs, m).Median; base > 0 {
				r.Value = summarize(entries[of].Runs, m).Median / base
				all = append(all, r)
			}
		}
	}
	return all
}
