package credit

import "slices"

// Lender is where floating credit comes from.
type Lender interface {
	// Limit is the most that the gate should hold borrowed now.
	Limit() int
	// Borrow takes up to n bytes and returns how many it got.
	Borrow(n int) int
	// Repay returns n borrowed bytes.
	Repay(n int)
}

// Budget is a Lender of a fixed number of bytes.
type Budget struct {
	Bytes int
	lent  int
}

// Limit implements [Lender].
func (b *Budget) Limit() int { return b.Bytes }

// Borrow implements [Lender].
func (b *Budget) Borrow(n int) int {
	n = min(n, b.Bytes-b.lent)
	b.lent += n
	return n
}

// Repay implements [Lender].
func (b *Budget) Repay(n int) { b.lent -= n }

// Gate shares a receiver's memory among its senders. Credit has three sources:
//
//   - Exclusive credit is each sender's own and covers any ordinary item, so no sender
//     depends on another or on the lender.
//   - Floating credit is borrowed for senders that announce a backlog, in equal shares.
//     It only adds speed.
//   - The reserve covers one largest item. It is lent in turn, and always the whole
//     shortfall at once, so senders of large items cannot deadlock on parts of it.
type Gate struct {
	lender    Lender
	exclusive int
	largest   int
	reserve   int        // not on loan
	turns     []*Account // waiting for the reserve
	busy      int        // accounts that want floating credit
}

// NewGate returns a gate for items that cost up to largest. The caller provides
// memory for exclusive bytes per account, and for largest-exclusive bytes once.
func NewGate(lender Lender, exclusive, largest int) *Gate {
	return &Gate{lender: lender, exclusive: exclusive, largest: largest, reserve: max(0, largest-exclusive)}
}

// Account is the receiver's record of one sender. The zero value is a new sender.
// It outlives connections, since what was received holds memory until it is freed.
type Account struct {
	held     int // granted and not yet spent
	used     int // spent and not yet freed
	floating int
	loan     int // from the reserve
	wanted   int // floating credit justified by announcements
	need     int // cost of the item that the sender is stuck on
}

// Held is the credit that the sender has been granted and has not spent.
func (a *Account) Held() int { return a.held }

// Used is the credit spent and not yet freed.
func (a *Account) Used() int { return a.used }

// Starved reports whether the sender has announced an item that it cannot afford.
func (a *Account) Starved() bool { return a.need > a.held }

// Free returns n spent bytes, whose memory is available again.
func (a *Account) Free(n int) {
	if a.used -= n; a.used < 0 {
		panic("credit: freed more than was spent")
	}
}

// Spend charges an item that has arrived. False means that the sender overran.
func (g *Gate) Spend(a *Account, cost int) bool {
	if cost > a.held {
		return false
	}
	a.held -= cost
	a.used += cost
	a.need = 0
	g.leaveTurn(a)
	return true
}

// Announce records that the sender cannot afford an item that costs next, and has
// backlog bytes waiting in all. False means that no item can cost that much.
func (g *Gate) Announce(a *Account, next, backlog uint64) bool {
	if next > uint64(max(g.largest, g.exclusive)) {
		return false
	}
	a.need = int(next)
	g.want(a, min(a.wanted+int(min(backlog, maxWindow)), maxWindow))
	return true
}

// HandBack takes back n bytes from an idle sender. False means it never had them.
func (g *Gate) HandBack(a *Account, n uint64) bool {
	if n > uint64(a.held) {
		return false
	}
	a.held -= int(n)
	g.want(a, 0)
	return true
}

// Reset takes back all unspent credit when the sender's connection ends.
func (g *Gate) Reset(a *Account) {
	a.held, a.need = 0, 0
	g.want(a, 0)
	g.leaveTurn(a)
	g.Settle(a)
}

func (g *Gate) want(a *Account, n int) {
	g.busy += min(n, 1) - min(a.wanted, 1)
	a.wanted = n
}

func (g *Gate) leaveTurn(a *Account) {
	if i := slices.Index(g.turns, a); i >= 0 {
		g.turns = slices.Delete(g.turns, i, i+1)
	}
}

// Contended reports whether a sender is waiting for the reserve. While it is, call
// Grant for every starved account whenever any account frees memory.
func (g *Gate) Contended() bool { return len(g.turns) > 0 }

// room is the memory that backs a and is neither granted nor in use.
func (g *Gate) room(a *Account) int { return g.exclusive + a.floating + a.loan - a.held - a.used }

// Settle repays what a no longer needs, and brings its floating credit towards its
// fair share. Grant does this too; call Settle for a sender that is not connected.
func (g *Gate) Settle(a *Account) {
	repaid := min(a.loan, g.room(a))
	a.loan -= repaid
	g.reserve += repaid

	share := min(a.wanted, g.lender.Limit()/max(1, g.busy))
	if share > a.floating {
		a.floating += g.lender.Borrow(share - a.floating)
	} else if excess := min(a.floating-share, g.room(a)); excess > 0 {
		a.floating -= excess
		g.lender.Repay(excess)
	}
}

// Grant returns the credit to send to a's sender now, which may be none.
func (g *Gate) Grant(a *Account) int {
	g.Settle(a)
	if short := a.need - a.held - g.room(a); short > 0 {
		// While it has memory in use, the sender's own drain may yet be enough.
		if a.used > 0 || !g.lend(a, short) {
			return 0
		}
	}
	g.leaveTurn(a)
	n := g.room(a)
	a.held += n
	return n
}

func (g *Gate) lend(a *Account, n int) bool {
	if !slices.Contains(g.turns, a) {
		g.turns = append(g.turns, a)
	}
	if g.turns[0] != a || n > g.reserve {
		return false
	}
	g.reserve -= n
	a.loan += n
	return true
}
