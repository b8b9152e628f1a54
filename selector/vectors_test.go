package selector

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

// vectors decodes the list that a file in testdata holds under a name.
func vectors[T any](t *testing.T, file, name string) []T {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", file))
	if err != nil {
		t.Fatal(err)
	}
	var lists map[string]json.RawMessage
	if err := json.Unmarshal(data, &lists); err != nil {
		t.Fatal(err)
	}
	var list []T
	if err := json.Unmarshal(lists[name], &list); err != nil || len(list) == 0 {
		t.Fatalf("%s has no %s: %v", file, name, err)
	}
	return list
}

func route(keyType KeyType, key []byte, groups, consumers int) int {
	s := New(Config{KeyType: keyType, Consumers: consumers, KeyGroups: groups}, 0, 0)
	return s.Select(0, key)
}

func int32Key(v int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(v)) }

func encodeKey(t *testing.T, keyType KeyType, text string) []byte {
	t.Helper()
	if keyType == String {
		return []byte(text)
	}
	v, err := strconv.ParseInt(text, 10, 8*keyType.Width())
	if err != nil {
		t.Fatal(err)
	}
	return binary.BigEndian.AppendUint64(nil, uint64(v))[8-keyType.Width():]
}

func span(first, end int) []int {
	var all []int
	for i := first; i < end; i++ {
		all = append(all, i)
	}
	return all
}

func TestKeysLandWhereFlinkPutsThem(t *testing.T) {
	legacy := vectors[int](t, "keyhash.json", "legacy_n")
	pairs := vectors[[2]int](t, "keyhash.json", "pairs")
	for _, v := range vectors[struct {
		Type                   KeyType
		Key                    string
		Hash, Murmur           int
		Legacy, Group, Subtask []int
	}](t, "keyhash.json", "cases") {
		key := encodeKey(t, v.Type, v.Key)
		check := func(what string, got, want int) {
			if got != want {
				t.Errorf("%s %q: %s is %d, want %d", v.Type, v.Key, what, got, want)
			}
		}
		if v.Type == String {
			check("hash", int(int32(javaStringHash(key))), v.Hash)
		}
		// Remainders by these coprime numbers fix all 31 bits of murmur. An
		// int32 key is its own hash, so routing v.Hash must give the same.
		for _, n := range []int{32768, 32767, 32765} {
			check(fmt.Sprint("murmur mod ", n), route(v.Type, key, n, n), v.Murmur%n)
			check(fmt.Sprint("murmur of hash mod ", n), route(Int32, int32Key(v.Hash), n, n), v.Murmur%n)
		}
		for i, n := range legacy {
			check(fmt.Sprint("legacy channel of ", n), route(v.Type, key, n, n), v.Legacy[i])
		}
		for i, pair := range pairs {
			groups, consumers := pair[0], pair[1]
			check(fmt.Sprint("group for ", pair), route(v.Type, key, groups, groups), v.Group[i])
			check(fmt.Sprint("subtask for ", pair), route(v.Type, key, groups, consumers), v.Subtask[i])
			if v.Type == Int64 {
				s := New(Config{KeyType: Int64, Consumers: consumers, KeyGroups: groups}, 0, 0)
				check(fmt.Sprint("SelectInt64 for ", pair), s.SelectInt64(int64(binary.BigEndian.Uint64(key))), v.Subtask[i])
			}
		}
	}
}

func TestBytesKeysLandWhereKafkaPutsThem(t *testing.T) {
	counts := vectors[int](t, "kafka.json", "counts")
	for _, v := range vectors[struct {
		Hex        string
		Murmur2    int32
		Partitions []int
	}](t, "kafka.json", "cases") {
		key, err := hex.DecodeString(v.Hex)
		if err != nil {
			t.Fatal(err)
		}
		if got := int32(murmur2(key)); got != v.Murmur2 {
			t.Errorf("key %q: murmur2 is %d, want %d", v.Hex, got, v.Murmur2)
		}
		for i, n := range counts {
			if got := route(Bytes, key, n, n); got != v.Partitions[i] {
				t.Errorf("key %q: partition %d of %d, want %d", v.Hex, got, n, v.Partitions[i])
			}
		}
	}
}

func TestConsumersOwnFlinksKeyGroupRanges(t *testing.T) {
	for _, v := range vectors[struct {
		Max, Parallelism int
		Ranges           [][2]int
	}](t, "keygroups.json", "ranges") {
		groups := newKeyGroups(v.Max, v.Parallelism)
		for want, owned := range v.Ranges {
			for group := owned[0]; group <= owned[1]; group++ {
				if got := groups.channel(uint32(group)); got != want {
					t.Fatalf("group %d of %d goes to consumer %d of %d, want %d", group, v.Max, got, v.Parallelism, want)
				}
			}
		}
	}
}

// flinkDefaultKeyGroups is the rule that the comment on Config.KeyGroups gives.
func flinkDefaultKeyGroups(consumers int) int {
	groups := 128
	for groups < consumers+consumers/2 && groups < MaxKeyGroups {
		groups *= 2
	}
	return groups
}

func TestDocumentedRuleMatchesADefaultFlinkJob(t *testing.T) {
	for _, v := range vectors[struct{ Parallelism, Max int }](t, "keygroups.json", "default_max") {
		c := Config{Consumers: v.Parallelism, KeyGroups: flinkDefaultKeyGroups(v.Parallelism)}
		if err := c.Validate(); err != nil || c.KeyGroups != v.Max {
			t.Errorf("%d consumers: %d key groups (%v), want %d", c.Consumers, c.KeyGroups, err, v.Max)
		}
	}
}

func TestPointwiseWiringMatchesFlink(t *testing.T) {
	for _, v := range vectors[struct {
		P, C      int
		Consumers [][]int
	}](t, "pointwise.json", "cases") {
		c := Config{Partitioner: Rescale, Producers: v.P, Consumers: v.C}
		if v.P == v.C {
			c.Partitioner = Forward
		}
		producers := make([][]int, v.C)
		for producer, want := range v.Consumers {
			if got := span(c.Outputs(producer)); !slices.Equal(got, want) {
				t.Errorf("%+v: Outputs(%d) = %v, want %v", c, producer, got, want)
			}
			for _, consumer := range want {
				producers[consumer] = append(producers[consumer], producer)
			}
		}
		for consumer, want := range producers {
			if got := span(c.Inputs(consumer)); !slices.Equal(got, want) {
				t.Errorf("%+v: Inputs(%d) = %v, want %v", c, consumer, got, want)
			}
		}
	}
}

// job is a Flink job and the fate of its records.
type job struct {
	Partitioner, Fails string
	P, C, Returns      int
	Delivered          [][][]int
}

func (j job) config(t *testing.T) Config {
	t.Helper()
	c := Config{KeyType: Int32, Producers: j.P, Consumers: j.C, KeyGroups: 128}
	switch {
	case j.Partitioner != "unspecified":
		if err := c.Partitioner.UnmarshalText([]byte(j.Partitioner)); err != nil {
			t.Fatal(err)
		}
	case j.P == j.C:
		c.Partitioner = Forward
	default:
		c.Partitioner = Rebalance
	}
	return c
}

// replays reports whether a seed reproduces the trace of a producer.
func (j job) replays(c Config, producer int, seed uint64) bool {
	s := New(c, producer, seed)
	for number, want := range j.Delivered[producer] {
		got := []int{s.Select(uint64(number), int32Key(1000*producer+number))}
		switch {
		case got[0] == -1 && c.Partitioner == Broadcast:
			got = span(c.Outputs(producer))
		case got[0] == -1 && c.Partitioner == Custom:
			got = []int{j.Returns}
		}
		if !slices.Equal(got, want) {
			return false
		}
	}
	return true
}

func TestRecordsGoWhereTheyWentInFlinkJobs(t *testing.T) {
	for _, j := range vectors[job](t, "partitioners.json", "cases") {
		t.Run(fmt.Sprintf("%s %dx%d", j.Partitioner, j.P, j.C), func(t *testing.T) {
			c := j.config(t)
			if err := c.Validate(); (err != nil) != (j.Fails == "build") {
				t.Fatalf("Validate returned %v, but Flink's failure was %q", err, j.Fails)
			}
			if c.Partitioner == Custom && slices.Contains(span(c.Outputs(0)), j.Returns) == (j.Fails == "run") {
				t.Errorf("Outputs disagrees with Flink on whether channel %d exists", j.Returns)
			}
			if c.Partitioner == Shuffle {
				return // a random sample: see TestShuffleIsUniformAndUncorrelated
			}
			want := j.C
			if c.Partitioner == Rebalance {
				want = 1 // only the seed that starts where Flink did
			}
			for producer := range j.Delivered {
				got := 0
				for seed := range uint64(j.C) {
					if j.replays(c, producer, seed) {
						got++
					}
				}
				if got != want {
					t.Errorf("producer %d: %d seeds reproduce the trace, want %d", producer, got, want)
				}
			}
		})
	}
}
