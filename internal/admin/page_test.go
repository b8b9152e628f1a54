package admin

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/testkit/browser"
)

// stage is a daemon whose state a test sets. With none, it answers with an error.
type stage struct {
	atomic.Pointer[Snapshot]
	url string
}

func newStage(t *testing.T, exchanges ...exchange.Status) *stage {
	l := listen(t)
	s := &stage{url: "http://" + l.Addr().String()}
	s.set(exchanges...)
	serveOn(t, l, Config{}, func() (Snapshot, error) {
		if shot := s.Load(); shot != nil {
			return *shot, nil
		}
		return Snapshot{}, errors.New("out of order")
	})
	return s
}

func (s *stage) set(exchanges ...exchange.Status) {
	shot := snapshotOf(exchanges...)
	shot.Listen = []string{"127.0.0.1:9000"}
	s.Store(&shot)
}

func TestThePagePutsTroubleFirst(t *testing.T) {
	all := healthy(50)
	all[42] = frozen("job-43", 2, 40)
	lag(&all[42], 82, 20)
	p := browser.Start(t)
	p.OnEachScreen(newStage(t, all...).url, func() {
		p.Shows("Consumer 39 has confirmed nothing for 12s", "Consumer 20 has fallen 1m22s behind", "stalled 12s")
		p.Await(`reader.text("#title, #exchanges label:nth-child(-n+4)")`, "job-43 stalled|job-1 |job-2 |job-3 |job-43")
		p.Await(`reader.text("#consumers td:first-child")`, "39|20|0|1|2|3|4|5|6|31 others")
		p.Await(`reader.text("#consumers tr:is(:nth-child(2), :last-child) td:is(:nth-child(2), :nth-child(3))")`, "slow|1m22s|31 keeping up|0ms")
	})
}

func TestThePageWorksByKeyboardAndKeepsItsFocus(t *testing.T) {
	all := healthy(50)
	all[42] = frozen("job-43", 2, 40)
	s, p := newStage(t), browser.Start(t)
	p.OnEachScreen(s.url, func() {
		s.set(all...)
		p.Await(`reader.text("#title")`, "job-43")
		p.Press(kb.Tab, kb.Enter, kb.Tab) // from the diagnosis to its exchange
		p.Await(`reader.focus()`, "Show 42 clients")
		p.Press(kb.Enter)
		p.Await(`document.querySelectorAll("#consumers tr").length`, "40")

		p.Open(s.url).Shows("stalled 12s")
		p.Press(kb.Tab, kb.Tab, kb.ArrowDown, kb.ArrowDown)
		p.Await(`[reader.focus(), reader.text("#title")]`, "job-2,job-2")
		s.set(append([]exchange.Status{all[0], frozen("job-2", 1, 1), frozen("job-0", 1, 1)}, all[2:]...)...)
		p.Await(`[reader.focus(), reader.text("#title, #exchanges label:nth-child(-n+3) bdi")]`, "job-2 stalled,job-0|job-2|job-43|job-2")
		s.set(all[:42]...)
		p.Await(`[reader.focus(), reader.text("#title, #exchanges label:nth-child(-n+3) bdi")]`, "job-2,job-1|job-2|job-3|job-2")
	})
}

func TestThePageShowsAWideExchangeWithHostileText(t *testing.T) {
	const name = `<img src=x onerror="document.title='name'">`
	x := frozen(name, 3, 5000)
	x.Consumers[4999].Label = "<marquee>label"
	x.HotKeys = []exchange.HotKey{{Key: "</code><iframe src=key>", Share: 0.4, Consumer: 7}, {Key: "b", Share: 0.1, Consumer: exchange.NoConsumer}}
	p := browser.Start(t).Open(newStage(t, x).url)
	p.Shows(name, "4999 · <marquee>label", "stalled 12s", "17% claimed")
	for expression, want := range map[string]string{
		`document.title`: "stalled: " + name + " · shuffled",
		`document.querySelectorAll("img, iframe, marquee").length`:                   "0",
		`reader.text("#hot-keys p > :not(.bar)")`:                                    "</code><iframe src=key>|40%, to consumer 7|b|10%",
		`reader.text("#producers td:nth-child(2)")`:                                  "held 11s|connected|connected",
		`reader.text("#consumers tr:last-child td:nth-child(-n+2)")`:                 "4,991 others|1,015 keeping up, 3,976 with no figures",
		`document.querySelectorAll("#cells .bad, #ribbons :is(.bad, .warn)").length`: "3",
	} {
		p.Await(expression, want)
	}
}

func TestThePageShowsNamesAsTypedAndWhole(t *testing.T) {
	cases, long := maps.Clone(spelledOut), strings.Repeat("w", 62)
	for _, name := range append([]string{long + "-1", long + "-2"}, asTyped...) {
		cases[name] = name
	}
	var all []exchange.Status
	for name := range cases {
		all = append(all, flowing(1, 1))
		all[len(all)-1].Name = name
	}
	x := frozen(strings.Repeat("n", 255), 1, 2)
	x.Consumers[0].Label, x.Consumers[1].Label = long+"-1", long+"-2"
	p := browser.Start(t)
	p.OnEachScreen(newStage(t, append(all, x)...).url, func() {
		p.Shows(x.Name)
		for _, want := range cases {
			p.Await(fmt.Sprintf(`reader.text("#exchanges bdi").split("|").includes(%s)`, jsonOf(t, want)), "true")
		}
		p.Await(`void document.querySelector("#consumers").scrollIntoView()`, "undefined")
		p.Shows(long+"-1", long+"-2")
	})
}

func TestTheIdlePageGivesAFirstStepAndListsFailures(t *testing.T) {
	refused := failed("large", 200)
	refused.State, refused.Error = exchange.StateRefused, "it needs 74 MiB"
	p := browser.Start(t)
	p.OnEachScreen(newStage(t, failed("nightly", 600), refused).url, func() {
		p.Shows("Clients connect to 127.0.0.1:9000", "shuffled recv --addr 127.0.0.1:9000", "shuffled send --addr 127.0.0.1:9000",
			`In "nightly", the run failed 10m0s ago: the disk is full.`, `In "large", the job was refused 3m20s ago: it needs 74 MiB.`)
	})
}

func TestThePageRanksAnAbandonedRunBelowLiveTrouble(t *testing.T) {
	all := healthy(2)
	lose(&all[0], 30, 0, 1)
	lag(&all[1], 5, 0)
	p := browser.Start(t).Open(newStage(t, all...).url)
	p.Shows("shuffled cancel --addr 127.0.0.1:9000 --exchange=job-1")
	p.Await(`reader.text("#findings :is(h2, .pill), #title")`, "job-2|slow|job-1|producer away|job-2")
}

func TestAStalePageSaysHowOldItIsWhereverItIsScrolled(t *testing.T) {
	x := frozen("x", 30, 30)
	s, p := newStage(t, x), browser.Start(t)
	p.Resize(browser.Phone)
	p.Open(s.url).Shows("live", "stalled 12s")
	p.Await(`(scrollTo(0, 1000), scrollY)`, "1000")
	s.Store(nil)
	p.Shows("no answer", "These figures are ", "out of order")
	p.Await(`/are ([3-9]\.\d|\d\d)s old, from \d+:\d\d:\d\d/.test(reader.text("#stale"))`, "true")
	s.set(x)
	p.Await(`reader.text("#link, #stale")`, "live")
}

// exposed is a loopback listener that passes for one on every address.
type exposed struct{ net.Listener }

func (exposed) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero} }

func TestTheBrowserAsksForTheTokenUntilItIsRight(t *testing.T) {
	const token = "sé:cret"
	l := listen(t)
	serveOn(t, exposed{l}, Config{Token: token}, fixed(frozen("payroll", 1, 1)))
	url := "http://" + l.Addr().String()

	p := browser.Start(t)
	p.AnswerPrompts("guess")
	p.Open(url).Shows("the token is not the daemon's")
	p = browser.Start(t)
	p.AnswerPrompts("guess", token)
	p.Open(url).Shows("payroll", "live")
}
