// Package rules holds the parts of the protocol that the daemon and its clients must
// work out alike: what makes a Hello or a declaration valid, when two declarations
// differ, who wins an index, and the sizes that credit is built on.
package rules

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/csvname"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// Bounds on the times that a client may ask for.
const (
	MinTimeout       = 50 * time.Millisecond
	MinMemberTimeout = 2 * MinTimeout
	MaxTimeout       = time.Hour
	MaxGrace         = 24 * time.Hour
)

// Routing returns the part of d that decides where records go.
func Routing(d frame.Declaration) selector.Config {
	return selector.Config{
		Partitioner: selector.Partitioner(d.Partitioner), KeyType: selector.KeyType(d.KeyType),
		Producers: d.Producers, Consumers: d.Consumers, KeyGroups: d.KeyGroups,
	}
}

func invalid(format string, args ...any) *frame.Error {
	return frame.Errorf(frame.CodeInvalid, format, args...)
}

// CheckDeclaration returns why d cannot be an exchange, or nil.
func CheckDeclaration(d frame.Declaration) *frame.Error {
	switch err := Routing(d).Validate(); {
	case err != nil:
		return invalid("%v", err)
	case d.MaxRecordBytes < 1 || d.MaxRecordBytes > frame.MaxRecordBytes:
		return invalid("the largest record (--max-record) is %d bytes, and must be from 1 to %d", d.MaxRecordBytes, frame.MaxRecordBytes)
	case len(d.Schema) > frame.MaxSchemaBytes:
		return invalid("the schema or CSV header has %d bytes, limit %d", len(d.Schema), frame.MaxSchemaBytes)
	}
	return nil
}

// CheckHello returns why no daemon would accept h, or nil.
func CheckHello(h wire.Hello) *frame.Error {
	index := h.Position.Index
	switch {
	case h.Exchange == "" || len(h.Exchange) > frame.MaxNameBytes || !utf8.ValidString(h.Exchange):
		return invalid("exchange name %.40q has %d bytes, and must be 1 to %d bytes of UTF-8", h.Exchange, len(h.Exchange), frame.MaxNameBytes)
	case len(h.Run) > wire.MaxRunBytes || !utf8.ValidString(h.Run):
		return invalid("run id %.40q has %d bytes, and must be at most %d bytes of UTF-8", h.Run, len(h.Run), wire.MaxRunBytes)
	case len(h.Label) > frame.MaxLabelBytes || !utf8.ValidString(h.Label):
		return invalid("label %.40q has %d bytes, and must be at most %d bytes of UTF-8", h.Label, len(h.Label), frame.MaxLabelBytes)
	case len(h.Token) > frame.MaxTokenBytes:
		return invalid("the token has %d bytes, limit %d", len(h.Token), frame.MaxTokenBytes)
	case h.Timeout < MinTimeout || h.Timeout > MaxTimeout:
		return invalid("the timeout is %v, and must be from %v to %v", h.Timeout, MinTimeout, MaxTimeout)
	case h.Grace <= 0 || h.Grace > MaxGrace:
		return invalid("the grace period is %v, and must be above 0 and at most %v", h.Grace, MaxGrace)
	case h.Position.Incarnation == 0:
		return invalid("the incarnation is 0, and must be a random number other than that")
	case index < 0 || index >= selector.MaxKeyGroups:
		return invalid("index %d is out of range: it must be from 0 to %d", index, selector.MaxKeyGroups-1)
	case h.Member() && (h.MemberTimeout < MinMemberTimeout || h.MemberTimeout > MaxTimeout):
		return invalid("the member timeout is %v, and must be from %v to %v", h.MemberTimeout, MinMemberTimeout, MaxTimeout)
	case h.Member() && (index != 0 || h.Fresh):
		return invalid("a member of a group is given its partitions, so it takes no index (--index) and cannot be fresh (--fresh): leave those out, or the group")
	case h.Consumer:
		return nil
	case h.Declaration.Producers > 0 && index >= h.Declaration.Producers:
		return invalid("producer index %d is out of range: with %d producers (--producers) it must be from 0 to %d", index, h.Declaration.Producers, h.Declaration.Producers-1)
	case h.Sent < h.Position.Next || h.Sent > 1<<62:
		return invalid("the producer claims %d batches confirmed out of %d sent", h.Position.Next, h.Sent)
	}
	return CheckDeclaration(h.Declaration)
}

// CheckConsumer returns why the exchange has no consumer with that index, or nil.
func CheckConsumer(exchange string, d frame.Declaration, index int) *frame.Error {
	if index < d.Consumers {
		return nil
	}
	return invalid("consumer index %d is out of range: exchange %q has %d consumers, so it must be from 0 to %d", index, exchange, d.Consumers, d.Consumers-1)
}

// AwaitsHeader reports whether d is that of a producer with empty CSV input, which leaves the
// schema to the others.
func AwaitsHeader(d frame.Declaration) bool { return d.CSVHeader && d.Schema == "" }

// Completes reports whether d brings the schema that held awaits, and so takes its place.
// The two must agree.
func Completes(d, held frame.Declaration) bool { return AwaitsHeader(held) && !AwaitsHeader(d) }

func schemasAgree(a, b frame.Declaration) bool {
	return a.Schema == b.Schema || AwaitsHeader(a) || AwaitsHeader(b) || a.CSVHeader && b.CSVHeader && csvname.SameHeader(a.Schema, b.Schema)
}

// Conflict returns an error that names the first field in which two declarations of
// an exchange differ, both values and both sources. It is nil if they agree.
func Conflict(exchange string, a frame.Declaration, aFrom string, b frame.Declaration, bFrom string) *frame.Error {
	if schemasAgree(a, b) {
		b.Schema, b.CSVHeader = a.Schema, a.CSVHeader
	}
	if a == b {
		return nil
	}
	atA, atB := firstDifference(a, b)
	as, bs := fields(a, atA), fields(b, atB)
	i := 0
	for i < len(as)-1 && as[i] == bs[i] {
		i++
	}
	return frame.Errorf(frame.CodeConflict, "exchange %q has %s according to %s, but %s according to %s: make them agree, or use another name",
		exchange, as[i], aFrom, bs[i], bFrom)
}

// fields describes d. Of a long schema it quotes the part around an offset.
func fields(d frame.Declaration, at int) []string {
	r := Routing(d)
	return []string{
		fmt.Sprint("partitioner ", r.Partitioner), fmt.Sprint("consumers ", d.Consumers), fmt.Sprint("producers ", d.Producers),
		fmt.Sprint("key type ", r.KeyType), fmt.Sprint("key groups ", d.KeyGroups), fmt.Sprint("max record ", d.MaxRecordBytes),
		fmt.Sprint("unbounded ", d.Unbounded), "schema or CSV header " + excerpt(d.Schema, at),
	}
}

// Title names a run in a message.
func Title(exchange, run string) string {
	if run == "" {
		return fmt.Sprintf("exchange %q", exchange)
	}
	return fmt.Sprintf("run %q of exchange %q", run, exchange)
}

// ConsumerName names a fixed consumer or a group's member in a message.
func ConsumerName(member bool, index int, label string) string {
	if member {
		return fmt.Sprintf("member %q", label)
	}
	return fmt.Sprintf("consumer %d (%q)", index, label)
}

// FailsRun reports whether a Close with that code says that the whole run has failed. A
// consumer passes such a reason on to its other daemons, and they fail the run too.
func FailsRun(c frame.Code) bool {
	return c == frame.CodeProducerLost || c == frame.CodeConsumerLost || c == frame.CodeCancelled
}

// Supersedes reports whether producer a may take the index that b holds.
func Supersedes(a, b frame.Position) bool { return a.Replace && a.Started > b.Started }

// Rivals is the error for two producers on one index, when neither supersedes.
func Rivals(exchange string, index int, first, second string) *frame.Error {
	return frame.Errorf(frame.CodeConflict, "two producers claim index %d of exchange %q: %s and %s. Give each its own --index, or pass --replace if one is a rerun that may repeat records",
		index, exchange, first, second)
}

// ProducerCredit returns a producer's exclusive credit, which covers any ordinary
// batch, and the cost of the largest batch.
func ProducerCredit(d frame.Declaration) (exclusive, largest int) {
	exclusive = frame.Cost(0, frame.MaxBatchBytes, d.Consumers)
	return exclusive, max(exclusive, frame.Cost(0, d.MaxRecordBytes+frame.MaxRecordOverhead, d.Consumers))
}

// ConsumerCredit is a daemon's exclusive credit at a consumer. It covers any
// ordinary fragment.
const ConsumerCredit = 64 << 10

// LargestFrame is the longest payload of a Batch or a fragment on the exchange.
func LargestFrame(d frame.Declaration) int {
	return frame.RunHeaderBytes + max(frame.MaxBatchBytes, d.MaxRecordBytes+frame.MaxRecordOverhead)
}
