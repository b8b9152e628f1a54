package credit

import (
	"math/rand/v2"
	"testing"
)

func TestSenderStopsAtZeroCreditAndAnnouncesOnce(t *testing.T) {
	var w Window
	w.Grant(10)
	if !w.Spend(10) || w.Spend(1) {
		t.Fatal("want exactly the granted bytes to be spendable")
	}
	if !w.Announce() || w.Announce() {
		t.Fatal("want one announcement per item")
	}
	w.Grant(1)
	if !w.Spend(1) || !w.Announce() {
		t.Fatal("want the next item to be announced afresh")
	}
}

func TestHugeGrantsAreCapped(t *testing.T) {
	var w Window
	w.Grant(1 << 63)
	w.Grant(1<<64 - 1)
	if w.Available() != maxWindow {
		t.Fatalf("available %d", w.Available())
	}
}

func TestIdleSenderHandsFloatingCreditBack(t *testing.T) {
	budget := &Budget{Bytes: 100}
	g, a, w := NewGate(budget, 10, 10), &Account{}, &Window{}
	g.Announce(a, 5, 500)
	w.Grant(uint64(g.Grant(a)))
	w.Spend(5)
	g.Spend(a, 5)
	a.Free(5)
	if n := w.HandBack(10); n != 0 {
		t.Fatalf("a busy sender handed back %d", n)
	}
	n := w.HandBack(10)
	if n != 95 || !g.HandBack(a, uint64(n)) || g.Grant(a) != 0 || budget.lent != 0 {
		t.Fatalf("handed back %d; %d is still lent", n, budget.lent)
	}
	if g.HandBack(a, 11) || g.Spend(a, 11) || g.Announce(a, 11, 11) {
		t.Fatal("want overruns refused")
	}
}

func TestFloatingCreditIsSharedEqually(t *testing.T) {
	g, first, second := NewGate(&Budget{Bytes: 100}, 10, 10), &Account{}, &Account{}
	if n := g.Grant(first); n != 10 {
		t.Fatalf("without a backlog, got %d", n)
	}
	g.Announce(first, 10, 1000)
	g.Grant(first)
	g.Announce(second, 10, 1000)
	if n := g.Grant(second); first.Held() != 110 || n != 10 {
		t.Fatalf("first holds %d; second got %d, and wants its exclusive credit whatever others hold", first.Held(), n)
	}
	g.Spend(first, 110)
	first.Free(110)
	g.Grant(first)
	g.Grant(second)
	if first.Held() != 60 || second.Held() != 60 {
		t.Fatalf("they hold %d and %d", first.Held(), second.Held())
	}
}

// Random senders, some with items far beyond their share, must all finish, and what is
// promised must never exceed the memory behind it.
func TestRandomSchedulesFinishWithinMemory(t *testing.T) {
	const senders, exclusive, largest = 8, 10, 100
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		budget := &Budget{Bytes: r.IntN(3) * 60}
		g := NewGate(budget, exclusive, largest)
		var all [senders]struct {
			Account
			window     Window
			next, sent int
		}
		for step, done := 0, 0; done < senders; step++ {
			if step > 100_000 {
				t.Fatalf("seed %d: stuck at %+v", seed, all)
			}
			s := &all[r.IntN(senders)]
			if s.next == 0 && s.sent < 20 {
				s.next = 1 + r.IntN([]int{exclusive, largest}[r.IntN(2)])
			}
			switch action := r.IntN(40); {
			case action == 0:
				g.Reset(&s.Account)
				s.window = Window{}
			case action < 10:
				s.Free(s.Used())
				g.Settle(&s.Account)
			case action < 25:
				s.window.Grant(uint64(g.Grant(&s.Account)))
			case s.next == 0:
			case s.window.Spend(s.next):
				if !g.Spend(&s.Account, s.next) {
					t.Fatalf("seed %d: the gate refused credit that it granted", seed)
				}
				s.next, s.sent, done = 0, s.sent+1, done+(s.sent+1)/20
			case s.window.Announce():
				g.Announce(&s.Account, uint64(s.next), 500)
			}
			promised := 0
			for i := range all {
				promised += all[i].Held() + all[i].Used()
			}
			if promised > senders*exclusive+largest-exclusive+budget.lent || budget.lent > budget.Bytes {
				t.Fatalf("seed %d: %d promised with %d lent", seed, promised, budget.lent)
			}
		}
	}
}
