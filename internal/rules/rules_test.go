package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

var declaration = frame.Declaration{Producers: 2, Consumers: 3, KeyGroups: 128, MaxRecordBytes: 1 << 20}

func checkHello(change func(*wire.Hello)) *frame.Error {
	h := wire.Hello{Hello: frame.Hello{Exchange: "x", Timeout: time.Second, Grace: time.Second, Position: frame.Position{Incarnation: 1}, Declaration: declaration}}
	change(&h)
	return CheckHello(h)
}

func TestEachLimitOfAHelloIsExactAndNamedInTheError(t *testing.T) {
	text := func(n int) string { return strings.Repeat("x", n) }
	member := func(h *wire.Hello) *wire.Hello {
		h.Consumer, h.Features, h.MemberTimeout = true, wire.FeatureGroups, time.Second
		return h
	}
	for _, tt := range []struct {
		set       func(*wire.Hello, int)
		good, bad int
		want      string
	}{
		{func(h *wire.Hello, n int) { h.Exchange = text(n) }, 1, 0, "exchange name * has 0 bytes*"},
		{func(h *wire.Hello, n int) { h.Exchange = text(n) }, 255, 256, "exchange name * has 256 bytes*255*"},
		{func(h *wire.Hello, n int) { h.Run = text(n) }, 64, 65, "run id * has 65 bytes*64*"},
		{func(h *wire.Hello, n int) { h.Label = text(n) }, 64, 65, "label * has 65 bytes*64*"},
		{func(h *wire.Hello, n int) { h.Exchange = "é"[:n] }, 2, 1, "exchange name *UTF-8"},
		{func(h *wire.Hello, n int) { h.Run = "é"[:n] }, 2, 1, "run id *UTF-8"},
		{func(h *wire.Hello, n int) { h.Label = "é"[:n] }, 2, 1, "label *UTF-8"},
		{func(h *wire.Hello, n int) { h.Token = text(n) }, 4096, 4097, "the token has 4097 bytes, limit 4096"},
		{func(h *wire.Hello, n int) { h.Timeout = time.Duration(n) * time.Millisecond }, 50, 49, "the timeout is 49ms*50ms*"},
		{func(h *wire.Hello, n int) { h.Timeout = time.Duration(n) * time.Minute }, 60, 61, "the timeout is 1h1m0s*1h0m0s"},
		{func(h *wire.Hello, n int) { h.Grace = time.Duration(n) }, 1, 0, "the grace period is 0s*"},
		{func(h *wire.Hello, n int) { h.Grace = time.Duration(n) * time.Hour }, 24, 25, "the grace period is 25h*24h0m0s"},
		{func(h *wire.Hello, n int) { h.Position.Incarnation = uint64(n) }, 1, 0, "the incarnation is 0*"},
		{func(h *wire.Hello, n int) { h.Position.Index = n }, 0, -1, "index -1 is out of range*"},
		{func(h *wire.Hello, n int) { h.Consumer, h.Position.Index = true, n }, 32767, 32768, "index 32768 *32767"},
		{func(h *wire.Hello, n int) { member(h).MemberTimeout = time.Duration(n) * time.Millisecond }, 100, 99, "the member timeout is 99ms*100ms*"},
		{func(h *wire.Hello, n int) { member(h).MemberTimeout = time.Duration(n) * time.Minute }, 60, 61, "the member timeout is 1h1m0s*1h0m0s"},
		{func(h *wire.Hello, n int) { member(h).Position.Index = n }, 0, 1, "a member * takes no index*"},
		{func(h *wire.Hello, n int) { member(h).Fresh = n == 1 }, 0, 1, "a member * cannot be fresh*"},
		{func(h *wire.Hello, n int) { h.Position.Index = n }, 1, 2, "producer index 2 * from 0 to 1"},
		{func(h *wire.Hello, n int) { h.Position.Index, h.Declaration.Producers = 5, n }, 0, 1, "producer index 5 *"},
		{func(h *wire.Hello, n int) { h.Position.Next, h.Sent = 3, uint64(n) }, 3, 2, "the producer claims 3 batches confirmed out of 2 sent"},
		{func(h *wire.Hello, n int) { h.Sent = uint64(n) }, 1 << 62, 1<<62 + 1, "the producer claims*"},
		{func(h *wire.Hello, n int) { h.Declaration.Consumers = n }, 1, 0, "0 consumers is out of range*"},
		{func(h *wire.Hello, n int) { h.Declaration.MaxRecordBytes = n }, 1, 0, "*--max-record) is 0 bytes*"},
		{func(h *wire.Hello, n int) { h.Declaration.MaxRecordBytes = n }, 64 << 20, 64<<20 + 1, "*--max-record) is 67108865 bytes*"},
		{func(h *wire.Hello, n int) { h.Declaration.Schema = text(n) }, 65536, 65537, "the schema *65537 bytes, limit 65536"},
	} {
		check.Equal(t, checkHello(func(h *wire.Hello) { tt.set(h, tt.good) }), nil)
		check.Prints(t, checkHello(func(h *wire.Hello) { tt.set(h, tt.bad) }), "invalid: "+tt.want)
	}
}

func TestAConsumersIndexMustBeDeclared(t *testing.T) {
	check.Equal(t, CheckConsumer("x", declaration, 2), nil)
	check.Prints(t, CheckConsumer("x", declaration, 3), "invalid: consumer index 3 * from 0 to 2")
}

func TestAConflictNamesTheFirstDifferenceAndBothSources(t *testing.T) {
	check.Equal(t, Conflict("x", declaration, "A", declaration, "B"), nil)
	for want, change := range map[string]func(*frame.Declaration){
		"partitioner hash according to A, but partitioner rebalance": func(d *frame.Declaration) { d.Partitioner, d.Consumers = 1, 4 },
		"consumers 3 according to A, but consumers 4":                func(d *frame.Declaration) { d.Consumers = 4 },
		"unbounded false according to A, but unbounded true":         func(d *frame.Declaration) { d.Unbounded = true },
		`schema * "" according to A, but schema * "a,b"`:             func(d *frame.Declaration) { d.Schema = "a,b" },
	} {
		other := declaration
		change(&other)
		check.Prints(t, Conflict("x", declaration, "A", other, "B"), `conflict: exchange "x" has `+want+" according to B*")
	}
}

func TestLongSchemasAreQuotedWhereTheyDiffer(t *testing.T) {
	conflict := func(a, b string, csv bool) error {
		return Conflict("x", frame.Declaration{Schema: a, CSVHeader: csv}, "A", frame.Declaration{Schema: b, CSVHeader: csv}, "B")
	}
	wide := strings.Repeat("名前,", 100)
	check.Prints(t, conflict(wide, wide+"y", false), `conflict: * header ..."*名前," according to A, but * header ..."*名前,y" according to B*`)
	check.Prints(t, conflict("a"+wide, "b"+wide, false), `conflict: * header "a名前,*"... according to A, but * header "b名前,*"... according to B*`)
	check.Prints(t, conflict("id,"+wide+"city", `"ID", `+wide+"town", true), `conflict: * ..."*,city" according to A, but * ..."*,town" according to B*`)
	for pad := range 7 {
		middle := strings.Repeat("x", pad)
		message := conflict(wide+middle+"é"+wide, wide+middle+"è"+wide, false).Error()
		check.Prints(t, message, `conflict: * ..."*é*"... according to A, but * ..."*è*"... according to B*`)
		check.Equal(t, strings.Contains(message, `\x`), false)
	}
}

func TestOnlyALaterProducerThatAsksSupersedes(t *testing.T) {
	holder := frame.Position{Started: 5}
	check.Prints(t, []bool{
		Supersedes(frame.Position{Started: 6, Replace: true}, holder), Supersedes(frame.Position{Started: 5, Replace: true}, holder), Supersedes(frame.Position{Started: 6}, holder),
	}, "[true false false]")
}

func TestOnlyLossAndCancellationFailARun(t *testing.T) {
	var failing []error
	for code := range frame.CodeWait + 1 {
		if FailsRun(code) {
			failing = append(failing, code)
		}
	}
	check.Prints(t, failing, "[producer lost consumer lost cancelled]")
}

func TestCreditCoversEveryBatchThatMayBeSent(t *testing.T) {
	const body = 1<<20 + frame.MaxRecordOverhead
	exclusive, largest := ProducerCredit(declaration)
	check.Equal(t, exclusive, frame.Cost(frame.MaxBatchRecords, frame.MaxBatchBytes, 3))
	check.Equal(t, largest, frame.Cost(frame.MaxBatchRecords, body, 3))
	check.Equal(t, LargestFrame(declaration), frame.RunHeaderBytes+body)
	check.Equal(t, LargestFrame(frame.Declaration{MaxRecordBytes: 1}) <= ConsumerCredit, true)
}

func TestCSVHeadersAgreeWhenTheyNameTheSameColumnsOrOneIsEmpty(t *testing.T) {
	header := func(s string) frame.Declaration { return frame.Declaration{Schema: s, CSVHeader: true} }
	opaque := func(s string) frame.Declaration { return frame.Declaration{Schema: s} }
	for _, tt := range []struct {
		held, d           frame.Declaration
		agrees, completes bool
	}{
		{header("a,b"), header("A,B"), true, false}, {header("a,b"), header("a,c"), false, false},
		{header("a,b"), opaque("a,b"), true, false}, {header("a,b"), opaque("A,B"), false, false}, {opaque("a,b"), header("A,B"), false, false},
		{header(""), header("a"), true, true}, {header("a"), header(""), true, false}, {header(""), header(""), true, false},
		{opaque(""), header("a"), false, false},
	} {
		check.Equal(t, [2]bool{Conflict("x", tt.held, "A", tt.d, "B") == nil, Completes(tt.d, tt.held)}, [2]bool{tt.agrees, tt.completes})
	}
}

func TestOnlyTwoCSVHeadersPassOverSpellingToTheirFirstDifference(t *testing.T) {
	header := func(s string) frame.Declaration { return frame.Declaration{Schema: s, CSVHeader: true} }
	for _, tt := range []struct {
		a, b frame.Declaration
		want string
	}{
		{header("id,a,b"), header("ID,a,c"), "5 5"}, {header("id,a"), frame.Declaration{Schema: "ID,b"}, "0 0"},
		{header("id,,b"), header("ID,"), "3 3"}, {header("ab"), header("a"), "1 1"},
	} {
		check.Equal(t, fmt.Sprint(firstDifference(tt.a, tt.b)), tt.want)
	}
}

func TestAnExcerptIsWholeIfItFitsAndStepsBackAtMostOneCharacter(t *testing.T) {
	fits := strings.Repeat("x", 200)
	check.Equal(t, excerpt(fits, 199), `"`+fits+`"`)
	check.Equal(t, characterStart("a😀", 4), 1)
	check.Equal(t, characterStart(strings.Repeat("\x80", 10), 8), 5)
}
