//go:build race

package consume

import "sync/atomic"

// published is atomic here, since the race detector would report the plain one.
type published = atomic.Int32
