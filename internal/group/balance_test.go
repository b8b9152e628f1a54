package group

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// fewestMoves is the number of partitions that have no holder, or are beyond what theirs may keep.
func fewestMoves(shares []share, members int) int {
	has := make([]int, members)
	for _, s := range shares {
		if s.holder != nobody {
			has[s.holder]++
		}
	}
	stay, odd := 0, len(shares)%members
	for _, n := range has {
		if stay += min(n, len(shares)/members); n > len(shares)/members && odd > 0 {
			stay, odd = stay+1, odd-1
		}
	}
	return len(shares) - stay
}

func TestBalanceIsEvenAndMovesTheLeast(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		members, shares := 1+random.IntN(12), make([]share, 1+random.IntN(70))
		for i := range shares {
			shares[i] = share{holder: random.IntN(1+random.IntN(members+1)) - 1, target: nobody}
		}
		balance(shares, members)
		counts, moves := make([]int, members), 0
		for _, s := range shares {
			if counts[s.target]++; s.target != s.holder {
				moves++
			}
		}
		if slices.Max(counts)-slices.Min(counts) > 1 || moves != fewestMoves(shares, members) {
			t.Fatalf("%v gives the members %v in %d moves, where %d would do", shares, counts, moves, fewestMoves(shares, members))
		}
		again := slices.Clone(shares)
		if balance(again, members); !slices.Equal(again, shares) {
			t.Fatalf("while %v are under way, they become %v", shares, again)
		}
	}
}

func TestASecondNewcomerTakesWhatHasNotArrivedFirst(t *testing.T) {
	shares := []share{{0, 0}, {0, 0}, {0, 0}, {0, 1}, {1, 1}, {1, 1}}
	balance(shares, 3)
	if want := []share{{0, 0}, {0, 0}, {0, 2}, {0, 2}, {1, 1}, {1, 1}}; !slices.Equal(shares, want) {
		t.Errorf("got %v, want %v", shares, want)
	}
}

func TestAHandoverUnderWayIsNotSwappedForAnother(t *testing.T) {
	shares := []share{{0, 1}, {0, 0}}
	balance(shares, 2)
	if want := []share{{0, 1}, {0, 0}}; !slices.Equal(shares, want) {
		t.Errorf("got %v, want %v", shares, want)
	}
}
