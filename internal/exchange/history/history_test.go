package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

var start = time.Unix(1000, 0)

func at(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }

func TestAClientsFirstLastWordStands(t *testing.T) {
	var words LastWords
	first := frame.Errorf(frame.CodeFenced, "first")
	words.Add(1, first)
	words.Add(1, frame.Errorf(frame.CodeFinished, "second"))
	check.Equal(t, words.Find(1), first)
	check.Equal(t, words.Find(2), nil)
}

func TestTheOldestLastWordsAreForgottenBySize(t *testing.T) {
	long := strings.Repeat("x", 1024-2*entryBytes)
	shared := frame.Errorf(frame.CodeProducerLost, "%s", long)
	for _, tt := range []struct {
		word func() *frame.Error
		kept int
	}{
		{func() *frame.Error { return frame.Errorf(frame.CodeFenced, "%s", long) }, wordsBytes / 1024},
		{func() *frame.Error { return shared }, wordsBytes / entryBytes},
		{func() *frame.Error { return &frame.Error{Code: frame.CodeFinished} }, wordsBytes / entryBytes},
	} {
		var words LastWords
		last := uint64(tt.kept + 100)
		for n := range last {
			words.Add(n+1, tt.word())
		}
		check.Equal(t, len(words.words), tt.kept)
		check.Equal(t, words.Find(100), nil)
		check.Equal(t, words.Find(101) != nil && words.Find(last) != nil, true)
	}
}

func TestAnEndingIsKeptForItsTime(t *testing.T) {
	var endings Endings
	e := &Ending{At: start, Keep: time.Second}
	endings.Add(Key{"x", "r"}, e)
	check.Equal(t, endings.Find(at(1), Key{"x", "r"}), e)
	check.Equal(t, endings.Find(at(1), Key{"x", ""}), nil)
	check.Equal(t, endings.Find(at(1).Add(1), Key{"x", "r"}), nil)
}

func TestTheOldestEndingsAreForgottenBySize(t *testing.T) {
	var endings Endings
	key := func(n int) Key { return Key{fmt.Sprintf("%016d", n), "12345678"} }
	add := func(n int) { // of 1 KiB
		endings.Add(key(n), &Ending{
			At: start, Word: &frame.Error{Message: strings.Repeat("x", 1024-endingBytes-24-32-16)},
			History:   wire.History{Finished: []uint64{1, 2}, Failed: []uint64{3}},
			Producers: Indexes{Count: 96}, Consumers: Indexes{Count: 32}, Restarting: []uint64{4},
		})
	}
	const room = endingsBytes / 1024
	for n := range room + 10 {
		add(n)
	}
	check.Equal(t, len(endings.byKey), room)
	check.Equal(t, endings.Find(start, key(9)), nil)
	check.Equal(t, endings.Find(start, key(10)) != nil, true)

	add(10) // it is the newest again, and has grown
	add(0)
	check.Equal(t, endings.Find(start, key(10)) != nil, true)
	check.Equal(t, endings.Find(start, key(12)), nil)
	check.Equal(t, endings.Find(start, key(13)) != nil, true)
}

func TestAnEndingCarriesOnTheNewestOfItsNamesHistory(t *testing.T) {
	var endings Endings
	for n := range uint64(MaxIncarnations + 5) {
		endings.Add(Key{}, &Ending{At: start, History: wire.History{EndedAt: -int64(n), Finished: []uint64{n}, Failed: []uint64{n}}})
	}
	check.Prints(t, endings.Find(start, Key{}).History, "{0 [132 131 * 6 5] [132 131 * 6 5]}")
}

// failure is the ending of a run of three producers and two consumers, of which the first of each came.
func failure() *Ending {
	return &Ending{
		At: start, Alive: at(-5), Word: frame.Errorf(frame.CodeProducerLost, "it failed"), History: wire.History{Failed: []uint64{7}},
		Producers: Indexes{3, frame.Set{1}}, Consumers: Indexes{2, frame.Set{1}},
	}
}

func TestWhoIsTakenForALateClientOfAFailedRun(t *testing.T) {
	const admitted, waits, failed, late = "<nil>", "not admitted yet: *", "producer lost: it failed", "producer lost: it failed. That was * ago*"
	type situation struct {
		wire.Hello
		*Ending
		after time.Duration
	}
	for name, tt := range map[string]struct {
		change func(*situation)
		want   string
		rerun  bool // the next client is admitted too
	}{
		"the first on its index":   {func(*situation) {}, late, false},
		"a consumer":               {func(s *situation) { s.Consumer, s.Declaration = true, frame.Declaration{} }, late, false},
		"at the last moment":       {func(s *situation) { s.after = lateTime }, late, false},
		"too late":                 {func(s *situation) { s.after = lateTime + 1 }, admitted, false},
		"alive with the others":    {func(s *situation) { s.Age, s.Position.Index = 5*time.Second+Doubt, 0 }, failed, false},
		"of no known age":          {func(s *situation) { s.Age, s.Features, s.Alive = 0, 0, at(5) }, late, false},
		"young":                    {func(s *situation) { s.Age-- }, waits, false},
		"just after the failure":   {func(s *situation) { s.after-- }, waits, false},
		"unable to wait":           {func(s *situation) { s.after, s.Features = 0, 0 }, late, false},
		"unanswered":               {func(s *situation) { s.Unanswered = true }, waits, false},
		"unanswered for long":      {func(s *situation) { s.Unanswered, s.Age = true, lateTime/2 }, late, false},
		"fresh":                    {func(s *situation) { s.Fresh, s.Age = true, time.Hour }, admitted, true},
		"the second on its index":  {func(s *situation) { s.Position.Index = 0 }, admitted, true},
		"beyond the consumers":     {func(s *situation) { s.Consumer, s.Position.Index = true, 2 }, admitted, true},
		"with other producers":     {func(s *situation) { s.Declaration.Producers++ }, admitted, true},
		"with other consumers":     {func(s *situation) { s.Declaration.Consumers++ }, admitted, true},
		"knowing a rival producer": {func(s *situation) { s.Met = []wire.Met{{Index: 0, Incarnation: 8}} }, admitted, true},
		"knowing the run's own":    {func(s *situation) { s.Met = []wire.Met{{Index: 0, Incarnation: 7}, {Index: 1, Incarnation: 8}} }, late, false},
		"of an undeclared run":     {func(s *situation) { s.Producers.Count, s.Consumers.Count = 0, 0 }, admitted, false},
		"with a run id":            {func(s *situation) { s.Run, s.Resume, s.after = "r", true, time.Hour }, failed, false},
		"new to a resumable run":   {func(s *situation) { s.Run, s.Resumable = "r", true }, failed, false},
		"back in a resumable run":  {func(s *situation) { s.Run, s.Resumable, s.Resume = "r", true, true }, admitted, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := situation{Ending: failure(), after: Doubt}
			s.Features, s.Age, s.Position.Index, s.Declaration = wire.FeatureRuns, Doubt, 1, frame.Declaration{Producers: 3, Consumers: 2}
			tt.change(&s)
			check.Prints(t, s.Answer(start.Add(s.after), s.Hello), tt.want)
			check.Equal(t, s.rerun, tt.rerun)
			if tt.want == late { // started again, it is a rerun
				check.Equal(t, s.Answer(start.Add(s.after), s.Hello), nil)
			}
		})
	}
}

func TestLifetimesThatOverlapOrTouchAreJoined(t *testing.T) {
	var l Lifetimes
	around := func(second int) string {
		from, to := l.Around(at(second))
		return fmt.Sprint(from.Sub(start), to.Sub(start))
	}
	for _, span := range [][2]int{{10, 12}, {1, 2}, {20, 22}, {4, 6}, {12, 14}, {11, 13}, {5, 10}, {18, 16}} {
		l.Add(at(span[0]), at(span[1]))
	}
	check.Lines(t, []string{around(1), around(3), around(4), around(14), around(17), around(21)}, "1s 2s", "3s 3s", "4s 14s", "4s 14s", "17s 17s", "20s 22s")
	check.Prints(t, []bool{l.Gap(at(4), at(14)), l.Gap(at(2), at(5)), l.Gap(at(21), at(5)), l.Gap(at(3), at(3))}, "[false true false false]")
	check.Equal(t, len(l.spans), 3)
}

func TestTheOldestLifetimeIsForgotten(t *testing.T) {
	var l Lifetimes
	for i := range maxSpans + 1 {
		l.Add(at(2*i), at(2*i+1))
	}
	check.Prints(t, []bool{l.Gap(at(0), at(1)), l.Gap(at(2), at(3))}, "[true false]")
}
