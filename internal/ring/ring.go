// Package ring is a first-in, first-out queue that reuses its storage.
package ring

// Queue's zero value is empty. It is not safe for concurrent use.
type Queue[T any] struct {
	items    []T // the length is a power of two
	first, n int
}

// Len is the number of items queued.
func (q *Queue[T]) Len() int { return q.n }

// At points to the i-th oldest item, until the next Push.
func (q *Queue[T]) At(i int) *T { return &q.items[(q.first+i)&(len(q.items)-1)] }

// Push adds v as the newest item.
func (q *Queue[T]) Push(v T) {
	if q.n == len(q.items) {
		grown := make([]T, max(4, 2*q.n))
		copy(grown[copy(grown, q.items[q.first:]):], q.items[:q.first])
		q.items, q.first = grown, 0
	}
	q.n++
	*q.At(q.n - 1) = v
}

// Pop removes and returns the oldest item.
func (q *Queue[T]) Pop() T {
	if q.n == 0 {
		panic("ring: Pop on an empty queue")
	}
	var v T
	v, *q.At(0) = *q.At(0), v
	q.first = (q.first + 1) & (len(q.items) - 1)
	q.n--
	return v
}

// PopNewest undoes the last Push, and returns its item.
func (q *Queue[T]) PopNewest() (v T) {
	q.n--
	v, *q.At(q.n) = *q.At(q.n), v
	return v
}
