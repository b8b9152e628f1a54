package admin

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/internal/exchange"
)

// render returns the page's DOM after its script has run, and the browser's log.
func render(t *testing.T, addr string) (dom, log string) {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(),
		"--enable-logging=stderr", "--virtual-time-budget=2000", "--dump-dom", "http://" + addr,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stderr strings.Builder
	browser := exec.CommandContext(ctx, chromium, args...)
	browser.Stderr, browser.WaitDelay = &stderr, 10*time.Second
	out, err := browser.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &stderr)
	}
	return string(out), stderr.String()
}

func TestThePageShowsAWideExchangeWithHostileText(t *testing.T) {
	x := frozen(`<img src=x onerror="document.title='name'">`, 3, 1000)
	x.Consumers[999].Label = "<marquee>label\u202e"
	x.HotKeys = []exchange.HotKey{{Key: "</code><iframe src=key>", Share: 0.4, Consumer: 7}}
	dom, log := render(t, serve(t, Config{}, flowing(1, 1), x))

	for _, want := range []string{
		`<title>shuffled</title>`, `>live</span>`,
		`has confirmed nothing for 12s, holding back producer 0 for 11s`,
		`>&lt;img src=x onerror="document.title='name'"&gt;</button>`,
		">999 · &lt;marquee&gt;label\uFFFD</td>", `>stalled 12s</td>`, `>held 11s</td>`, `>991 others</td>`,
		`>&lt;/code&gt;&lt;iframe src=key&gt;</code>`, `>40%, to consumer 7<`,
		`<path class="bad"`, `<path class="warn"`, `>17% claimed<`,
	} {
		if !strings.Contains(dom, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	for part, want := range map[string]int{`<div class="ok"`: 999, `<div class="bad"`: 1, "<img": 0, "<iframe": 0, "</marquee>": 0} {
		if got := strings.Count(dom, part); got != want {
			t.Errorf("the page has %s %d times, want %d", part, got, want)
		}
	}
	if strings.Contains(log, ":CONSOLE") { // a script error, or a breach of the content policy
		t.Errorf("the browser complained:\n%s", log)
	}
}
