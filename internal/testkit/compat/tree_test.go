package compat

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// tree is one version of the source, and the programs built from it.
type tree struct {
	name, dir          string
	shuffled, loadtest string
}

func repository(t *testing.T) string {
	return filepath.Dir(strings.TrimSpace(output(t, ".", "go", "env", "GOMOD")))
}

// unpack returns a temporary directory with the files of a commit or tag.
func unpack(t *testing.T, release string) string {
	root, dir := repository(t), t.TempDir()
	if out, err := exec.Command("git", "-C", root, "rev-parse", "--verify", release+"^{commit}").CombinedOutput(); err != nil {
		t.Fatalf("release %s is not in the history of %s, so nothing was compared with it. Use a full git clone, "+
			"or run `git fetch --unshallow --tags` in a shallow one.\ngit: %v: %s", release, root, err, out)
	}
	archive := filepath.Join(t.TempDir(), "release.tar")
	output(t, root, "git", "archive", "--output", archive, release)
	output(t, dir, "tar", "-xf", archive)
	return dir
}

func build(t *testing.T, name, dir string) *tree {
	bin := t.TempDir()
	output(t, dir, "go", "build", "-buildvcs=false", "-o", bin, "./cmd/shuffled", "./loadtest")
	return &tree{name: name, dir: dir, shuffled: filepath.Join(bin, "shuffled"), loadtest: filepath.Join(bin, "loadtest")}
}

func (r *tree) pythonSource() string { return filepath.Join(r.dir, "python", "src") }

// output runs a program that must succeed, and returns its standard output.
func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v, in %s: %v\n%s%s", cmd, dir, err, out, &stderr)
	}
	return string(out)
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}
