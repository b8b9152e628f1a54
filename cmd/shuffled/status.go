package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"golang.org/x/term"

	"github.com/shuffled-dev/shuffled/internal/admin"
)

const (
	watchEvery  = time.Second
	clearScreen = "\x1b[H\x1b[2J"
)

type statusCmd struct {
	Admin     []string `default:"127.0.0.1:7338" placeholder:"ADDR" help:"The daemons' admin addresses. A host name stands for all its addresses. Default: ${default}."`
	Exchange  string   `short:"e" placeholder:"NAME" help:"Report only on this exchange, and list more of its clients."`
	TokenFile string   `placeholder:"FILE" help:"File with the daemons' token, needed if an admin address is not on loopback. Or put the token itself in SHUFFLED_TOKEN."`
	JSON      bool     `help:"Print the report as one line of JSON."`
	Watch     bool     `short:"w" help:"Report every second until interrupted."`
}

func (statusCmd) Help() string {
	return `Says what is holding each exchange back, above a table of its producers and consumers. Several daemons are merged into one answer for each exchange; if some do not answer, it reports on the others and exits 1. An admin address shows its own daemon in a browser.

Examples:

  shuffled status --watch
  shuffled status --admin node-1:7338,node-2:7338 --exchange clicks`
}

func (c *statusCmd) Run(ctx context.Context) error {
	token, err := loadToken(c.TokenFile)
	if err != nil {
		return err
	}
	survey := admin.Survey{Token: token, Exchange: c.Exchange}
	for _, addr := range c.Admin {
		if addr = strings.TrimSpace(addr); addr != "" {
			survey.Addrs = append(survey.Addrs, addr)
		}
	}
	for {
		report, body, unanswered := survey.Take(ctx)
		if c.Watch && ctx.Err() != nil {
			return nil // the only way that a watch is meant to end
		}
		if report == nil {
			return unanswered
		}
		text := report.Text()
		if c.JSON {
			text = escapeUnprintable(string(body)) + "\n"
		}
		if _, err := io.WriteString(os.Stdout, c.frame(text)); err != nil || !c.Watch {
			return cmp.Or(err, unanswered)
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchEvery):
		}
	}
}

// frame sets one report of a watch apart from the last. On a terminal it leaves out what
// would scroll the sentence away.
func (c *statusCmd) frame(text string) string {
	if !c.Watch || c.JSON {
		return text
	}
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 {
		return text + "\n"
	}
	screen := clearScreen
	for line := range strings.Lines(text) {
		if height -= 1 + len(line)/width; height < 1 {
			break
		}
		screen += line
	}
	return screen
}

// escapeUnprintable covers the characters that JSON allows in a string and that a
// terminal may act on. The value stays the same.
func escapeUnprintable(json string) string {
	var out strings.Builder
	for _, r := range json {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
