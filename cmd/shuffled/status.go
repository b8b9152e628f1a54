package main

import (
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
	adminFlag
	TokenFile string `placeholder:"FILE" help:"File with the daemon's token, needed if its admin address is not on loopback. Or put the token itself in SHUFFLED_TOKEN."`
	JSON      bool   `help:"Print the daemon's report as one line of JSON."`
	Watch     bool   `short:"w" help:"Report every second until interrupted."`
}

func (statusCmd) Help() string {
	return `Says in a sentence what is holding each exchange back, above a table of its producers and consumers. The admin address shows the same in a browser.`
}

func (c *statusCmd) Run(ctx context.Context) error {
	token, err := loadToken(c.TokenFile)
	if err != nil {
		return err
	}
	text, err := c.read(ctx, token)
	for err == nil {
		if _, err := io.WriteString(os.Stdout, c.frame(text)); err != nil || !c.Watch {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchEvery):
		}
		if text, err = c.read(ctx, token); ctx.Err() != nil {
			return nil // the only way that a watch is meant to end
		}
	}
	return err
}

func (c *statusCmd) read(ctx context.Context, token string) (string, error) {
	report, body, err := admin.Fetch(ctx, c.Admin, token)
	if err != nil {
		return "", err
	}
	if c.JSON {
		return escapeUnprintable(string(body)) + "\n", nil
	}
	return report.Text(), nil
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
