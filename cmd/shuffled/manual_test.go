package main

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// example returns the first shell block after a heading of a page.
func example(t *testing.T, page, heading string) string {
	t.Helper()
	_, section, _ := strings.Cut(readText(t, filepath.Join("..", "..", page)), heading+"\n")
	block := shellBlock.FindStringSubmatch(section)
	if block == nil {
		t.Fatalf("%s has no example under %q", page, heading)
	}
	return block[1]
}

func runShell(t *testing.T, dir, script string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &stderr)
	}
	return out
}

func TestFirstCommandOfReadmeSplitsByPackage(t *testing.T) {
	t.Parallel()
	lines := 0
	for _, file := range apiFiles(t) {
		lines += strings.Count(readText(t, file), "\n")
	}
	script := strings.NewReplacer("go run ./cmd/shuffled", "shuffled", "wc -l", `awk '{ print ENVIRON["SHUFFLED_INDEX"], $0 }'`).
		Replace(example(t, "README.md", "# shuffled"))
	owners, busy := map[string]string{}, map[string]bool{}
	for line := range strings.Lines(string(runShell(t, t.TempDir(), script))) {
		lines--
		if words := strings.Fields(line); len(words) > 2 && words[1] == "pkg" {
			worker, pkg := words[0], strings.TrimSuffix(words[2], ",")
			if owner, seen := owners[pkg]; seen && owner != worker {
				t.Fatalf("package %s reached workers %s and %s", pkg, owner, worker)
			}
			owners[pkg], busy[worker] = worker, true
		}
	}
	if lines != 0 || len(busy) != 4 {
		t.Errorf("%d lines are missing, and %d workers of 4 got packages", lines, len(busy))
	}
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runShell(t, dir, example(t, "docs/recipes.md", "## The data"))
	table := func(command string) [][]string {
		rows, err := csv.NewReader(bytes.NewReader(runShell(t, dir, command))).ReadAll()
		mustDo(t, err)
		return rows[1:]
	}

	var grouped, distinct, joined, imports []string
	files, names, importers := map[string]string{}, map[string]bool{}, map[string]int{}
	for _, row := range table("cat packages.csv") {
		if files[row[0]] = row[2]; !names[row[1]] {
			names[row[1]], distinct = true, append(distinct, strings.Join(row, ","))
		}
	}
	for _, row := range table("gzip -dc imports.csv.gz") {
		imports = append(imports, strings.Join(row, ","))
		if importers[row[1]]++; files[row[1]] != "" {
			joined = append(joined, strings.Join(append(row, files[row[1]]), ","))
		}
	}
	for pkg, n := range importers {
		grouped = append(grouped, fmt.Sprint(n, " ", pkg))
	}

	for _, recipe := range []struct {
		heading, result string
		want            []string
	}{
		{"Group", "importers.txt", grouped}, {"Deduplicate", "distinct.csv", distinct}, {"Join", "joined.csv", joined},
		{"More than fits in memory", "by-package.csv", imports},
	} {
		runShell(t, dir, example(t, "docs/recipes.md", "## "+recipe.heading))
		got := strings.Split(strings.TrimSpace(readText(t, filepath.Join(dir, recipe.result))), "\n")
		slices.Sort(got)
		if slices.Sort(recipe.want); len(got) < 100 || !slices.Equal(got, recipe.want) {
			t.Errorf("%s gave %d lines, which are not the %d wanted", recipe.heading, len(got), len(recipe.want))
		}
	}

	claim := regexp.MustCompile("`(.+)` stays and `(.+)` goes").FindStringSubmatch(readText(t, "../../docs/recipes.md"))
	kept := func(pkg string) bool {
		return slices.ContainsFunc(distinct, func(row string) bool { return strings.HasPrefix(row, pkg+",") })
	}
	if claim == nil || !kept(claim[1]) || kept(claim[2]) || files[claim[2]] == "" {
		t.Errorf("Deduplicate does not do what its text says: %q", claim)
	}
}
