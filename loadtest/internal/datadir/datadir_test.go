package datadir

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/store/format"
)

func TestAuditWantsOneDataFileAndItsWitness(t *testing.T) {
	name := func(exchange string, serial uint64, k format.Kind) string {
		return format.Name{Run: format.KeyOf(exchange, ""), Serial: serial, Producer: 3}.With(k)
	}
	data, witness := name("e", 1, format.Data), name("e", 1, format.Witness)
	for _, c := range []struct {
		files, stray []string
		missing      int
	}{
		{files: []string{data, witness}},
		{files: []string{data}, missing: 1},
		{files: []string{witness}, missing: 1},
		{files: []string{data, witness}, stray: []string{name("e", 2, format.Data)}},
		{files: []string{data, witness}, stray: []string{name("e", 2, format.Part), name("e", 3, format.Tombstone)}},
		{files: []string{data, witness}, stray: []string{name("other", 2, format.Data), "notes"}},
	} {
		dir := t.TempDir()
		for _, file := range slices.Concat(c.files, c.stray) {
			if err := os.WriteFile(filepath.Join(dir, file), []byte("x"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		f, err := Audit(dir, []Attempt{{"e", 3}})
		if err != nil || !slices.Equal(f.Stray, c.stray) || len(f.Missing) != c.missing || f.Bytes != int64(len(c.files)) || (f.Err() == nil) != (len(c.stray)+c.missing == 0) {
			t.Errorf("%+v: got %+v, %v", c, f, err)
		}
	}
}
