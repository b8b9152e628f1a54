// Shuffled sends records from any number of producers to any number of consumers by key.
// It is the daemon, and the clients for a shell. See shuffled --help and docs/commands.md.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/shuffled-dev/shuffled/internal/stream"
)

// version is set by -ldflags "-X main.version=...".
var version string

type cli struct {
	Run    runCmd    `cmd:"" help:"Split input among copies of a command, with no daemon to start."`
	Serve  serveCmd  `cmd:"" help:"Run the daemon."`
	Send   sendCmd   `cmd:"" help:"Send each line or CSV row as a record."`
	Recv   recvCmd   `cmd:"" help:"Print one consumer's records, one on each line."`
	Cancel cancelCmd `cmd:"" help:"End a run now, for all its clients."`
	Status statusCmd `cmd:"" help:"Say what a daemon is doing, and why it is slow."`
	Health healthCmd `cmd:"" help:"Check that a daemon is alive."`

	Version kong.VersionFlag `env:"-" help:"Show the version."`
}

const description = `Send records from N producers to M consumers by key: in order, with nothing lost, in bounded memory.

Every flag also reads SHUFFLED_<FLAG>. Addresses are host:port or unix:PATH. To count requests by client, on four workers:

  shuffled run -c 4 -k field:1 access.log -- \
      sh -c 'cut -d" " -f1 | sort | uniq -c'`

const runHelp = "The run id: any text that is new for each launch of the job, and the same for all its clients. Nothing then crosses between launches."

func main() {
	screen := newConsole(os.Stderr)
	err := execute(interruptible(), screen, os.Args[1:])
	signal.Reset(os.Interrupt, syscall.SIGTERM) // standard error may be stalled
	screen.endProgress()
	if err != nil && !isQuiet(err) {
		screen.noteError(err)
	}
	os.Exit(exitCode(err))
}

func execute(ctx context.Context, screen *console, args []string) error {
	var commands cli
	parser := kong.Must(&commands, append([]kong.Option{
		kong.Name("shuffled"), kong.Description(description),
		kong.Vars{"version": "shuffled " + buildVersion(), "default_addr": stream.DefaultAddr, "run_help": runHelp},
		kong.HelpOptions{Compact: true, FlagsLast: true}, kong.Help(printHelp),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(screen),
	}, flagRules...)...)
	if len(args) == 0 {
		args = []string{"--help"}
	}
	isRun := args[0] == "run"
	if i := slices.Index(args, "--"); isRun && i >= 0 { // kong would not say where the files end
		args, commands.Run.command = args[:i], args[i+1:]
	}
	selected, err := parser.Parse(args)
	switch {
	case isRun && len(commands.Run.command) == 0:
		return usageError(errNoCommand)
	case err != nil:
		return usageError(fmt.Errorf("%w (see --help)", err))
	}
	return selected.Run()
}

// printHelp adds to the usage line of run what the parser is never shown.
func printHelp(options kong.HelpOptions, c *kong.Context) error {
	var text strings.Builder
	c.Stdout = &text
	if err := kong.DefaultHelpPrinter(options, c); err != nil {
		return err
	}
	help := text.String()
	if node := c.Selected(); node != nil && node.Name == "run" {
		help = strings.Replace(help, "\n", " -- COMMAND [ARG...]\n", 1)
	}
	_, err := io.WriteString(os.Stdout, help)
	return err
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
