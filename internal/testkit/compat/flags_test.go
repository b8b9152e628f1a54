package compat

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The parts of a help text.
var (
	commandList = regexp.MustCompile(`\nCommands:\n((?:  .*\n)+)`)
	commandName = regexp.MustCompile(`(?m)^  ([a-z]\S*)`)
	flagLine    = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?--(?:\[no-\])?([\w-]+)(?:=(\S+))?(?:  |$)`)
	variable    = regexp.MustCompile(`\(\$(\w+)\)`)
	literal     = regexp.MustCompile(`^[\d"]`) // a default, where other flags show a placeholder
)

func flagBreaks(t *testing.T, release, today *tree) []string {
	read := func(r *tree) facts {
		f := facts{}
		f.addHelp(t, r.shuffled)
		f.addHelp(t, r.loadtest)
		return f
	}
	return read(release).lost(read(today))
}

// addHelp adds what the help says of a command and those beneath it.
func (f facts) addHelp(t *testing.T, program string, words ...string) {
	command := strings.Join(append([]string{filepath.Base(program)}, words...), " ")
	help := output(t, ".", program, slices.Concat(words, []string{"--help"})...)
	flags := flagLine.FindAllStringSubmatch(help, -1)
	if len(flags) == 0 {
		t.Fatalf("found no flags in the help of %s:\n%s", command, help)
	}
	for _, m := range flags {
		short, long, value := m[1], command+" --"+m[2], m[3]
		if value == "" {
			f[long+" is a switch"] = true
		} else {
			f[long+" takes a value"] = true
		}
		if literal.MatchString(value) {
			f[long+" defaults to "+value] = true
		}
		if short != "" {
			f[long+" is also "+short] = true
		}
	}
	for _, m := range variable.FindAllStringSubmatch(help, -1) {
		f[command+" reads "+m[1]] = true
	}
	if list := commandList.FindStringSubmatch(help); list != nil && len(words) == 0 {
		for _, m := range commandName.FindAllStringSubmatch(list[1], -1) {
			f.addHelp(t, program, m[1])
		}
	}
}
