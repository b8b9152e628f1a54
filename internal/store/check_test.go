package store

import (
	"bytes"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestACheckGivesVerdictsWithoutBlocks(t *testing.T) {
	r := newRig(t)
	r.commit(5, "0a", "3xyz")
	r.commit(6, "0b", "3c")
	r.disk.Alter(r.disk.Names()[0], func(b []byte) []byte { return bytes.Replace(b, []byte("3xyz"), []byte("3XYZ"), 1) })
	c := r.reader()
	upTo := func(last int) []string {
		return c.ask(wire.TypeCheck, wire.Read{Last: last, Wanted: []wire.Wanted{of(5), of(6), of(7)}}.Append(nil))
	}
	check.Lines(t, upTo(0), "outcome 5 1 <nil>", "outcome 6 1 <nil>", "outcome 7 0 missing data: *")
	check.Lines(t, upTo(3), "outcome 5 0 damaged data: *", "outcome 6 2 <nil>", "outcome 7 0 missing data: *")
	check.Lines(t, c.read(0, 0, of(6)), "block 6/0 *0b*", "outcome 6 1 <nil>")
}
