package compat

import (
	"path/filepath"
	"slices"
	"testing"
)

func goBreaks(t *testing.T, release, today *tree) []string {
	export := func(r *tree) string {
		file := filepath.Join(t.TempDir(), "api")
		output(t, r.dir, *apidiff, "-m", "-w", file, lines(output(t, r.dir, "go", "list", "-m"))[0])
		return file
	}
	problems := lines(output(t, ".", *apidiff, "-m", "-incompatible", export(release), export(today)))
	// Nothing can import a main package, so an example or a test's peer may go.
	harmless := lines(output(t, release.dir, "go", "list", "-f", `{{if eq .Name "main"}}- package {{.ImportPath}}: removed{{end}}`, "./..."))
	return slices.DeleteFunc(problems, func(p string) bool { return slices.Contains(harmless, p) })
}

func pythonBreaks(t *testing.T, release, today *tree) []string {
	return lines(output(t, ".", *python, "testdata/api.py", release.pythonSource(), today.pythonSource()))
}
