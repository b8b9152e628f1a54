// Package transcript writes frames as short lines of text, so that a test can say what one
// end of a link must hear. A field that is zero is left out, and #7 is the incarnation 7.
package transcript

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

var numbered = map[frame.Type]string{
	frame.TypeHeartbeat: "heartbeat", frame.TypeCredit: "credit", frame.TypeBacklog: "backlog",
	frame.TypeRelease: "release", frame.TypeWaiting: "waiting", frame.TypeConfirmed: "confirmed", wire.TypeStored: "stored",
}

// Line describes a well-formed frame.
func Line(t frame.Type, payload []byte) string {
	switch t {
	case frame.TypeWelcome:
		w := must(wire.ParseWelcome(payload))
		return "welcome" + field("next", w.Next) + field("replaced", w.Replaced)
	case frame.TypeClose:
		e := frame.ParseError(payload)
		return map[bool]string{false: "close ", true: "retry "}[e.Retry] + e.Error()
	case frame.TypeConsumers:
		c := must(frame.ParseConsumers(payload))
		return "consumers" + field("present", indexes(c.Present)) + field("finished", indexes(c.Finished))
	case frame.TypeDone:
		return "done " + indexes(must(frame.ParseSet(payload)))
	case frame.TypeDeclaration:
		return "declaration"
	case frame.TypeProducer:
		p := must(frame.ParseProducer(payload))
		return "producer " + Position(p.Position) + field("reported", !p.Local) + field("gone", p.Gone) + field("replayed", p.Replayed) + field("inherited", p.Inherited)
	case frame.TypeConfirm:
		return "confirm " + Position(must(frame.ParsePosition(payload)))
	case wire.TypeNotice:
		return "notice " + string(must(wire.ParseNotice(payload)))
	case frame.TypeBatch:
		b := must(frame.ParseBatch(payload))
		return fmt.Sprintf("batch %d:%s", b.Seq, body(b.Kind, b.Body))
	case frame.TypeData:
		line := "data"
		for len(payload) > 0 {
			f, records, rest, err := frame.ParseRun(payload)
			line, payload = line+fmt.Sprintf(" #%d/%d:%s", f.Incarnation, f.Seq, body(f.Kind, records)), must(rest, err)
		}
		return line
	}
	if line := groupLine(t, payload); line != "" {
		return line
	}
	line := numbered[t]
	for number := range slices.Chunk(payload, 8) {
		line += fmt.Sprint(" ", binary.LittleEndian.Uint64(number))
	}
	return line
}

// Position describes how far a producer has been confirmed.
func Position(p frame.Position) string {
	if p.Watermark == math.MinInt64 {
		p.Watermark = 0
	}
	return fmt.Sprint("#", p.Incarnation) + field("next", p.Next) + field("skip", p.Skip) + field("idle", p.Idle) + field("watermark", p.Watermark) +
		field("barrier", p.Barrier) + field("resolved", p.Resolved) + field("ended", p.Ended) + field("done", p.Done)
}

// Value is a record's value, or its length if it is long.
func Value(b []byte) string {
	if len(b) > 20 {
		return fmt.Sprintf("<%d>", len(b))
	}
	return string(b)
}

func body(kind frame.Kind, b []byte) string {
	if kind != frame.KindRecords {
		return []string{"", "End", "Watermark", "Idle", "Active", "Barrier"}[kind] + strings.TrimSpace(field("", binary.LittleEndian.Uint64(b)))
	}
	var values []string
	for len(b) > 0 {
		_, value, end := frame.ParseRecord(b)
		if end == 0 {
			return "malformed"
		}
		values, b = append(values, Value(b[value:end])), b[end:]
	}
	if len(values) > 8 {
		return fmt.Sprint(len(values), " records")
	}
	return strings.Join(values, ",")
}

func field[T comparable](name string, value T) string {
	var zero T
	switch {
	case value == zero:
		return ""
	case any(value) == true:
		return " " + name
	}
	return fmt.Sprintf(" %s=%v", name, value)
}

func indexes(s frame.Set) string {
	var all []string
	for i := range 8 * len(s) {
		if s.Has(i) {
			all = append(all, fmt.Sprint(i))
		}
	}
	return strings.Join(all, ",")
}

// Set returns the set of some indexes.
func Set(indexes ...int) (s frame.Set) {
	for _, i := range indexes {
		s.Put(i, true)
	}
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
