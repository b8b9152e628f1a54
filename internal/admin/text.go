package admin

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// Rows of each exchange in a table for people.
const (
	textProducers = 8
	textConsumers = 16
)

// Text lays r out for a terminal: the sentence, and then a table for each exchange. It
// holds no control character but the line feed.
func (r *Report) Text() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	p := r.Pool
	row(w, r.Diagnosis)
	row(w)
	row(w, fmt.Sprintf("pool: %s of %s claimed, %s in use; %s, %s",
		size(p.TotalBytes-p.FreeBytes), size(p.TotalBytes), size(p.UsedBytes), plural(r.ExchangeCount, "exchange"), plural(r.Connections, "connection")))
	for i, x := range r.Exchanges {
		row(w)
		if i > 0 && x.Cause != CauseNone {
			row(w, x.Diagnosis)
		}
		x.table(w)
	}
	omitted(w, r.ExchangeCount-len(r.Exchanges), "exchange")
	w.Flush()
	return text.String()
}

func (x Exchange) table(w io.Writer) {
	x.trim(textProducers, textConsumers)
	row(w, fmt.Sprintf("exchange %q: %s, %s records in %s, skew %.2f, using %s of %s claimed",
		x.Name, cmp.Or(x.Partitioner, "not declared"), count(x.Records), span(x.AgeSeconds), x.Skew, size(x.UsedBytes), size(x.ClaimedBytes)))
	if x.ProducerCount+x.ConsumerCount > 0 {
		row(w, "  CLIENT", "STATE", "RECORDS", "UNCONFIRMED", "BACKLOG", "CREDIT", "LAG", "LABEL")
	}
	for _, p := range x.Producers {
		row(w, fmt.Sprint("  producer ", p.Index), p.condition(), count(p.Records), size(p.UnconfirmedBytes), "-", size(p.CreditBytes), span(p.LagSeconds), p.Label)
	}
	for _, c := range x.Consumers {
		row(w, fmt.Sprint("  consumer ", c.Index), c.condition(x.Cause), count(c.Records), size(c.UnconfirmedBytes), size(c.BacklogBytes), size(c.CreditBytes), span(c.LagSeconds), c.Label)
	}
	omitted(w, x.ProducerCount-len(x.Producers), "producer")
	omitted(w, x.ConsumerCount-len(x.Consumers), "consumer")
	for _, k := range x.HotKeys {
		row(w, fmt.Sprintf("  hot key %q: %s of recent records, to consumer %d", k.Key, percent(k.Share), k.Consumer))
	}
}

func (p Producer) condition() string {
	switch {
	case p.AwaySeconds > 0:
		return p.State + " " + span(p.AwaySeconds)
	case p.Held && p.Barrier > 0:
		return fmt.Sprint("barrier ", p.Barrier)
	case p.Held:
		return "held " + span(p.BlockedSeconds)
	}
	return p.State
}

func (c Consumer) condition(cause Cause) string {
	switch {
	case c.AwaySeconds > 0:
		return c.State + " " + span(c.AwaySeconds)
	case c.Blamed && cause == CauseConsumerSlow:
		return "slow"
	case c.Blamed:
		return "stalled " + span(c.StalledSeconds)
	}
	return c.State
}

func row(w io.Writer, cells ...string) {
	for i := range cells {
		cells[i] = printable(cells[i])
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}

func omitted(w io.Writer, n int, noun string) {
	if n > 0 {
		row(w, "  and "+plural(n, "more "+noun))
	}
}

func count(n uint64) string { return humanize.Comma(int64(n)) }
