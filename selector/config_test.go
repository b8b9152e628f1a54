package selector

import (
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	for _, tc := range []struct {
		config Config
		want   string // part of the error, or empty if the config is valid
	}{
		{Config{Hash, String, 0, 1, 1}, ""},
		{Config{Hash, Bytes, 32768, 32768, 32768}, ""},
		{Config{Custom, String, 0, 8, 1}, ""},
		{Config{Forward, String, 3, 3, 1}, ""},
		{Config{Rescale, String, 2, 5, 1}, ""},
		{Config{8, String, 1, 1, 1}, "unknown partitioner 8: use one of hash, "},
		{Config{Hash, 4, 1, 1, 1}, "unknown key type 4: use one of string, "},
		{Config{Hash, String, 1, 0, 1}, "0 consumers is out of range: use 1 to 32768"},
		{Config{Global, String, 1, 32769, 1}, "32769 consumers is out of range"},
		{Config{Hash, String, -1, 1, 1}, "-1 producers is out of range: use 1 to 32768, or 0"},
		{Config{Hash, String, 32769, 1, 1}, "32769 producers is out of range"},
		{Config{Global, String, 1, 1, 0}, "0 key groups is out of range: use 1 to 32768"},
		{Config{Hash, String, 1, 1, 32769}, "32769 key groups is out of range"},
		{Config{Hash, String, 1, 5, 4}, "use at least 5 key groups or at most 4 consumers"},
		{Config{Forward, String, 3, 4, 1}, "not 3 and 4: make them equal"},
		{Config{Forward, String, 0, 4, 1}, "forward cannot wire an open exchange"},
		{Config{Rescale, String, 0, 4, 1}, "rescale cannot wire an open exchange"},
	} {
		err := tc.config.Validate()
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%+v: got %v, want %q", tc.config, err, tc.want)
		}
	}
}

func TestOtherPartitionersWireAllToAll(t *testing.T) {
	for _, p := range []Partitioner{Hash, Rebalance, Shuffle, Broadcast, Global, Custom} {
		for _, producers := range []int{0, 3} {
			c := Config{Partitioner: p, Producers: producers, Consumers: 5}
			if first, end := c.Outputs(2); first != 0 || end != 5 {
				t.Errorf("%+v: Outputs = %d, %d", c, first, end)
			}
			if first, end := c.Inputs(4); first != 0 || end != producers {
				t.Errorf("%+v: Inputs = %d, %d", c, first, end)
			}
		}
	}
}
