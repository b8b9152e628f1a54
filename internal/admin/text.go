package admin

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/shuffled-dev/shuffled/internal/exchange"
)

// Bounds on text for people, which should not push the diagnosis off the screen.
const (
	textProducers = 8 // rows of one table
	textConsumers = 16
	textTables    = 4 // among more exchanges than this, one that is doing well gets a line
)

// Text lays r out for a terminal: every problem, and then a table for each live exchange.
// It holds no control character but the line feed.
func (r *Report) Text() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	r.problems(w)
	row(w)
	r.overview(w)
	r.tables(w)
	r.Store.table(w)
	if earlier := where(r.Exchanges, func(x *Exchange) bool { return x.Past && !strings.Contains(r.Diagnosis, x.Diagnosis) }); len(earlier) > 0 {
		row(w)
		row(w, "earlier failures:")
		for _, x := range earlier {
			row(w, "  "+x.Diagnosis)
		}
	}
	omitted(w, r.ExchangeCount-len(r.Exchanges), "exchange", "; --exchange NAME shows any one")
	w.Flush()
	return text.String()
}

// problems gives each its own line, so that none runs on from a command to be copied.
func (r *Report) problems(w io.Writer) {
	notable := where(r.Exchanges, (*Exchange).notable)
	if len(notable) == 0 {
		row(w, r.Diagnosis)
		return
	}
	for _, x := range notable {
		row(w, x.Diagnosis)
	}
	for _, note := range r.Notes {
		row(w, note)
	}
}

func (r *Report) overview(w io.Writer) {
	if len(r.Example) > 0 {
		row(w, "Clients connect to "+list(r.Listen)+". To try it, on the daemon's machine:")
		for _, command := range r.Example {
			row(w, "  "+command)
		}
		row(w)
	}
	pool := func(p Pool, connections int) string {
		return fmt.Sprintf("%s of %s claimed, %s in use; %s", size(p.TotalBytes-p.FreeBytes), size(p.TotalBytes), size(p.UsedBytes), plural(connections, "connection"))
	}
	line := "pool: " + pool(r.Pool, r.Connections)
	if r.Filter == "" { // or the count is of one name, and the rest of all
		line += ", " + plural(r.ExchangeCount-r.EndedCount, "exchange")
	}
	row(w, line)
	for _, d := range r.Daemons {
		if d.Error != "" {
			row(w, "  "+d.Address, "no answer")
		} else {
			row(w, "  "+d.Address, pool(d.Pool, d.Connections))
		}
	}
}

func (r *Report) tables(w io.Writer) {
	live := where(r.Exchanges, func(x *Exchange) bool { return !x.ended() })
	var brief []*Exchange
	for _, x := range live {
		if len(live) > textTables && !x.notable() && r.Filter == "" {
			brief = append(brief, x)
			continue
		}
		row(w)
		x.table(w, r.Filter != "")
	}
	if len(brief) > 0 {
		row(w)
		row(w, "doing well (--exchange NAME shows one's clients):")
	}
	for _, x := range brief {
		row(w, "  "+x.heading())
	}
}

func (x *Exchange) heading() string {
	heading := fmt.Sprintf("%s: %s, %s records in %s", x.title(), cmp.Or(x.Partitioner, "not declared"), count(x.Records), span(x.AgeSeconds))
	if x.Skew > 0 {
		heading += fmt.Sprintf(", skew %.2f", x.Skew)
	}
	heading += fmt.Sprintf(", using %s of %s claimed", size(x.UsedBytes), size(x.ClaimedBytes))
	if len(x.Daemons) > 0 {
		heading += ", at " + plural(len(x.Daemons), "daemon")
	}
	return heading
}

// table shows the rows in trouble first, and unless told otherwise only the first few.
func (x Exchange) table(w io.Writer, whole bool) {
	if whole {
		x.trim(len(x.Producers), max(len(x.Consumers), maxMembers))
	} else {
		x.trim(textProducers, textConsumers)
	}
	slices.SortStableFunc(x.Producers, func(a, b Producer) int { return cmp.Compare(a.Condition.rank(), b.Condition.rank()) })
	slices.SortStableFunc(x.Consumers, func(a, b Consumer) int { return cmp.Compare(a.Condition.rank(), b.Condition.rank()) })
	row(w, "exchange "+x.heading())
	if x.ProducerCount+x.ConsumerCount > 0 {
		row(w, "  CLIENT", "STATE", "RECORDS", "UNCONFIRMED", "BACKLOG", "CREDIT", "LAG", "LINK", "LABEL")
	}
	for _, p := range x.Producers {
		label := p.Label
		if p.Daemon != "" {
			label += " (at " + p.Daemon + ")"
		}
		row(w, fmt.Sprint("  producer ", p.Index), p.words(), count(p.Records), size(p.UnconfirmedBytes), "-", size(p.CreditBytes), span(p.LagSeconds), cmp.Or(p.Transport, "-"), label)
	}
	for _, c := range x.Consumers {
		label := c.Label
		if len(c.MissingFrom) > 0 {
			label += " (not at " + list(c.MissingFrom) + ")"
		}
		row(w, fmt.Sprint("  ", x.noun(), " ", c.Index), c.words(), count(c.Records), size(c.UnconfirmedBytes), size(c.BacklogBytes), size(c.CreditBytes), span(c.LagSeconds), cmp.Or(c.Transport, "-"), label)
	}
	omitted(w, x.ProducerCount-len(x.Producers), "producer", "")
	omitted(w, x.ConsumerCount-len(x.Consumers), x.noun(), "")
	x.groupTable(w)
	for _, k := range x.HotKeys {
		line := fmt.Sprintf("  hot key %s: %s of recent records", quote(k.Key), percent(k.Share))
		if k.Consumer != exchange.NoConsumer {
			line += fmt.Sprint(", to ", x.noun(), " ", k.Consumer)
		}
		row(w, line)
	}
	if !x.notable() { // or they are in its diagnosis above
		for _, note := range x.Notes {
			row(w, "  "+note)
		}
	}
}

func (p Producer) words() string {
	switch p.Condition {
	case ConditionAway:
		return "away " + span(p.AwaySeconds)
	case ConditionBarrier:
		return fmt.Sprint("barrier ", p.Barrier)
	case ConditionHeld:
		return "held " + span(p.BlockedSeconds)
	case ConditionLate:
		return "late"
	}
	return p.State
}

func (c Consumer) words() string {
	switch c.Condition {
	case ConditionAway, ConditionMissing:
		return c.State + " " + span(c.AwaySeconds)
	case ConditionStalled, ConditionQuiet:
		return string(c.Condition) + " " + span(c.StalledSeconds)
	case ConditionSlow, ConditionBarrier:
		return string(c.Condition)
	}
	return c.State
}

func row(w io.Writer, cells ...string) {
	for i := range cells {
		cells[i] = printable(cells[i])
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}

func omitted(w io.Writer, n int, noun, hint string) {
	if n > 0 {
		row(w, "  and "+plural(n, "more "+noun)+hint)
	}
}

func count(n uint64) string { return humanize.Comma(int64(n)) }
