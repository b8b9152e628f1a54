// Package browser lets a test read a page as a person would, in a headless Chromium that
// can reach only 127.0.0.1. A test is skipped if chromium is not on PATH.
//
// A [Page] belongs to its test's goroutine.
package browser

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/chromedp"
)

const (
	patience     = time.Minute
	pollInterval = 50 * time.Millisecond
)

// Screen is a window's size in CSS pixels.
type Screen struct{ width, height int64 }

// The screens that every page must suit.
var (
	Desktop = Screen{1280, 800}
	Phone   = Screen{390, 844}
)

//go:embed reader.js
var reader string

// Page is a browser with one tab. A script error or a breach of a content policy fails the test.
type Page struct {
	t         *testing.T
	ctx       context.Context
	listeners sync.WaitGroup
}

// Start starts a browser with a desktop's screen, which lasts as long as the test.
func Start(t *testing.T) *Page {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience), chromedp.Flag("lang", "en-US"),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	p := &Page{t: t, ctx: ctx}
	t.Cleanup(func() {
		closeTab()
		stop()
		p.listeners.Wait()
	})
	messages := chromedp.Console(ctx)
	p.listeners.Go(func() {
		for m, err := range messages {
			if err == nil && m.Source != "network" {
				t.Errorf("the browser complained: %v", m)
			}
		}
	})
	p.Resize(Desktop)
	return p
}

func (p *Page) do(action chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, action); err != nil {
		p.t.Fatal(err)
	}
}

// Open loads a URL.
func (p *Page) Open(url string) *Page {
	p.t.Helper()
	p.do(chromedp.Navigate(url))
	return p
}

// Resize changes the screen.
func (p *Page) Resize(s Screen) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(s.width, s.height))
}

// OnEachScreen loads a URL afresh on each screen, calls look, and checks that the page is legible.
func (p *Page) OnEachScreen(url string, look func()) {
	p.t.Helper()
	for _, s := range []Screen{Desktop, Phone} {
		p.Resize(s)
		p.Open(url)
		look()
		p.Await(`reader.illegible()`, "")
	}
}

// Press types keys, which chromedp's kb package names.
func (p *Page) Press(keys ...string) {
	p.t.Helper()
	for _, key := range keys {
		p.do(chromedp.KeyEvent(key))
	}
}

// Await waits until a JavaScript expression, which may use reader.js, has that value as a string.
func (p *Page) Await(expression, want string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	var last string
	for {
		got, err := chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf("{%s; String(%s)}", reader, expression)))
		if err != nil {
			p.t.Fatalf("%s is %q, want %q: %v", expression, last, want, err)
		}
		if last = got; got == want {
			return
		}
		time.Sleep(pollInterval)
	}
}

// Shows waits until all those texts are in sight at once, without any scrolling.
func (p *Page) Shows(texts ...string) {
	p.t.Helper()
	list, _ := json.Marshal(texts) // strings always encode
	p.Await(fmt.Sprintf("reader.outOfSight(%s)", list), "")
}

// AnswerPrompts gives the passwords in turn to the browser's prompts, and cancels any after that.
func (p *Page) AnswerPrompts(passwords ...string) {
	p.t.Helper()
	paused, prompts := chromedp.Events(p.ctx, fetch.RequestPaused), chromedp.Events(p.ctx, fetch.AuthRequired)
	// A call fails only if its request has gone, which leaves nothing to answer.
	p.listeners.Go(func() {
		for e, err := range paused {
			if err == nil {
				_, _ = chromedp.Call(p.ctx, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: e.RequestID})
			}
		}
	})
	p.listeners.Go(func() {
		for e, err := range prompts {
			answer := &fetch.AuthChallengeResponse{Response: fetch.AuthChallengeResponseResponseCancelAuth}
			if len(passwords) > 0 {
				answer.Response, answer.Password, passwords = fetch.AuthChallengeResponseResponseProvideCredentials, passwords[0], passwords[1:]
			}
			if err == nil {
				_, _ = chromedp.Call(p.ctx, fetch.ContinueWithAuth, fetch.ContinueWithAuthParams{RequestID: e.RequestID, AuthChallengeResponse: answer})
			}
		}
	})
	if _, err := chromedp.Call(p.ctx, fetch.Enable, fetch.EnableParams{HandleAuthRequests: new(true)}); err != nil {
		p.t.Fatal(err)
	}
}
