package ledger

import (
	"slices"
	"testing"
)

func TestRestartedConsumerMustGetItsWholeChannel(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*rig)
		want   Faults
	}{
		"all of it":       {func(*rig) {}, Faults{}},
		"with a gap":      {func(r *rig) { r.drop(10, 13) }, Faults{Lost: 3}},
		"only the rest":   {func(r *rig) { r.drop(0, 100) }, Faults{Lost: 100}},
		"with one double": {func(r *rig) { r.got[0] = slices.Insert(r.got[0], 5, r.got[0][5]) }, Faults{Duplicated: 1}},
	} {
		r := newRig(t, "24", 1024, Config{})
		for _, had := range []int{100, 40} {
			r.enter(r.Accounts[0], r.got[0][:had])
			r.Accounts[0].Restart()
		}
		if c.change(r); r.deliver().Faults != c.want {
			t.Errorf("%s: got %+v, want %+v", name, r.Settle(r.sent).Faults, c.want)
		}
	}
}
