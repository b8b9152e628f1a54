// Package datadir looks at a daemon's directory from outside.
package datadir

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/shuffled-dev/shuffled/internal/store/format"
)

// Attempt is a committed one, which has a data file and a witness.
type Attempt struct {
	Exchange string
	Producer int
}

// Findings are the differences between a directory and what it should hold.
type Findings struct {
	Stray   []string // names
	Missing []Attempt
	Bytes   int64 // of the files that belong
}

// Audit compares a directory with the attempts that should be all that is in it.
func Audit(dir string, want []Attempt) (f Findings, err error) {
	type file struct {
		run      format.RunKey
		producer uint64
		kind     format.Kind
	}
	fileOf := func(a Attempt, k format.Kind) file { return file{format.KeyOf(a.Exchange, ""), uint64(a.Producer), k} }
	due := map[file]bool{}
	for _, a := range want {
		due[fileOf(a, format.Data)], due[fileOf(a, format.Witness)] = true, true
	}
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		name, kind, ok := format.ParseName(e.Name())
		found := file{name.Run, name.Producer, kind}
		if !ok || !due[found] {
			f.Stray = append(f.Stray, e.Name())
			continue
		}
		delete(due, found)
		info, err := e.Info()
		if err != nil {
			return f, err
		}
		f.Bytes += info.Size()
	}
	f.Missing = slices.DeleteFunc(slices.Clone(want), func(a Attempt) bool { return !due[fileOf(a, format.Data)] && !due[fileOf(a, format.Witness)] })
	return f, err
}

// Err describes the first difference, if there is any.
func (f Findings) Err() error {
	switch {
	case len(f.Stray) > 0:
		return fmt.Errorf("stray file %q (%d in all)", f.Stray[0], len(f.Stray))
	case len(f.Missing) > 0:
		return fmt.Errorf("producer %d of exchange %q has committed, and lacks a file", f.Missing[0].Producer, f.Missing[0].Exchange)
	}
	return nil
}

// Has reports whether a directory holds a file of that kind.
func Has(dir string, k format.Kind) (bool, error) {
	entries, err := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == "."+string(k) }), err
}

// Evict drops the files of a directory from the system's cache, and nothing else. They must
// have been synced.
func Evict(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		f, err := os.Open(filepath.Join(dir, e.Name()))
		if err != nil {
			return err
		}
		if err := cmp.Or(evict(f), f.Close()); err != nil {
			return err
		}
	}
	return err
}
