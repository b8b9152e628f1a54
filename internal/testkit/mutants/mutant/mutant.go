// Package mutant is what instrumented code calls. Each function does what the code that it
// stands for did, unless the environment variable MUTANT holds its id.
//
// With MUTANT_LOG, the ids of the mutants that could have made a difference go to that file.
package mutant

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
)

// Max is the highest id.
const Max = 1<<16 - 1

var (
	active, _ = strconv.Atoi(os.Getenv("MUTANT"))
	log, _    = os.OpenFile(os.Getenv("MUTANT_LOG"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	logged    [Max + 1]atomic.Bool
)

// On reports whether that mutant is the active one.
func On(id int) bool {
	if log != nil {
		note(id)
	}
	return id == active
}

func note(id int) {
	if !logged[id].Swap(true) {
		fmt.Fprintln(log, id)
	}
}

// Do stands for a statement, which the mutant drops.
func Do(id int, statement func()) {
	if !On(id) {
		statement()
	}
}

// Is stands for a condition, which the mutant negates.
func Is(id int, condition bool) bool { return condition != On(id) }

// And stands for &&, which the mutant makes ||.
func And(id int, a bool, b func() bool) bool {
	if On(id) {
		return a || b()
	}
	return a && b()
}

// Or stands for ||, which the mutant makes &&.
func Or(id int, a bool, b func() bool) bool {
	if On(id) {
		return a && b()
	}
	return a || b()
}

// Less stands for <. The mutants of the four orderings give the other answer for equals.
func Less[T cmp.Ordered](id int, a, b T) bool { return a < b || a == b && On(id) }

// AtMost stands for <=.
func AtMost[T cmp.Ordered](id int, a, b T) bool { return a < b || a == b && !On(id) }

// More stands for >.
func More[T cmp.Ordered](id int, a, b T) bool { return Less(id, b, a) }

// AtLeast stands for >=.
func AtLeast[T cmp.Ordered](id int, a, b T) bool { return AtMost(id, b, a) }

type number interface {
	~int | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float64
}

// Signed stands for the right side of += or -=, which the mutant negates.
func Signed[T number](id int, b T) T {
	if b != 0 && On(id) {
		return -b
	}
	return b
}

// Plus stands for +, which the mutant makes -.
func Plus[T number](id int, a, b T) T { return a + Signed(id, b) }

// Minus stands for -, which the mutant makes +.
func Minus[T number](id int, a, b T) T { return a - Signed(id, b) }
