package harness

import (
	"context"
	"encoding/binary"
	"regexp"
	"testing"
	"time"
)

func TestAuditFindsEachFault(t *testing.T) {
	const wrongKey, wrongLength = 100, 101
	for name, tc := range map[string]struct {
		sequences []uint64
		want      Result
	}{
		"two producers interleave": {[]uint64{4, 1, 8}, Result{}},
		"lost":                     {[]uint64{0, 8}, Result{Lost: 1}},
		"duplicated":               {[]uint64{0, 4, 4, 8}, Result{Duplicated: 1, Reordered: 1}},
		"reordered":                {[]uint64{0, 8, 4}, Result{Reordered: 1}},
		"corrupted":                {[]uint64{0, wrongKey, 8}, Result{Corrupted: 1}},
		"cut short":                {[]uint64{0, wrongLength, 8}, Result{Corrupted: 1}},
	} {
		l := NewLoad(Options{}, Int64Keys)
		tally := l.Tallies[0]
		for _, sequence := range tc.sequences {
			switch sequence {
			case wrongKey:
				tally.Check(l.Keys.Of(sequence)^1, sequence)
			case wrongLength:
				tally.Malformed()
			default:
				tally.Check(l.Keys.Of(sequence), sequence)
			}
		}
		tally.Publish()
		if got := l.audit(3); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestKeysCoverTheirSet(t *testing.T) {
	for keys, pattern := range map[Keys]string{Int64Keys: `^\x00{6}`, StringKeys: `^key-[a-p]{4}$`} {
		seen, form := map[uint64]bool{}, regexp.MustCompile(pattern)
		for i := range uint64(1 << 21) {
			seen[keys.Of(i*Tasks)] = true
		}
		if len(seen) != 1<<16 {
			t.Errorf("%s: %d distinct keys, want 65536", pattern, len(seen))
		}
		for key := range seen {
			if text := binary.BigEndian.AppendUint64(nil, key); !form.Match(text) {
				t.Fatalf("%q does not match %s", text, pattern)
			}
		}
	}
}

// A shortcut hands records straight to a tally, after a pause.
type shortcut struct {
	*Tally
	pause time.Duration
}

func (s *shortcut) Send(_ context.Context, sequence uint64, records int) error {
	time.Sleep(s.pause)
	s.pause = 0
	for ; records > 0; records, sequence = records-1, sequence+Tasks {
		if s.Check(s.keys.Of(sequence), sequence) {
			s.Note(sequence)
		}
	}
	return nil
}

func (s *shortcut) Close(context.Context) error {
	s.Publish()
	return nil
}

func TestLatencyCountsFromWhenARecordWasDue(t *testing.T) {
	l := NewLoad(Options{Rate: 1000, Duration: 40 * time.Millisecond}, Int64Keys)
	var producers [Tasks]Producer
	for i, tally := range l.Tallies {
		producers[i] = &shortcut{tally, 100 * time.Millisecond}
	}
	result, err := l.Run(t.Context(), producers, 0)
	if err != nil || result.Lost+result.Duplicated+result.Reordered != 0 || result.LatencyP50Micros < 20_000 {
		t.Errorf("got %+v, %v; want no fault, and a p50 that includes the pause", result, err)
	}
}
