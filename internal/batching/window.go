package batching

import "time"

// windowBatches is the least window. It is enough to keep every stage of the pipeline busy
// on one machine, and little enough to stay in the processor's caches.
const windowBatches = 8

// leastMeasurement is long enough to even out how the processes take turns.
const leastMeasurement = 20 * time.Millisecond

// Window is how much a producer keeps unconfirmed while confirmations are flowing. Any more
// than the round trip needs would only wait in a queue, grow cold and add latency.
//
// It is twice what is confirmed in the time of the fastest round trip. While the window is what
// limits the rate, round trips stay that fast, so it keeps doubling.
type Window struct {
	bytes, least, most int
	fastest            time.Duration

	since     time.Time // the start of the present measurement of the rate
	confirmed int       // bytes since then
}

// NewWindow is for a producer with batches of that size, and that much buffer.
func NewWindow(batchBytes, bufferBytes int) Window {
	least := min(windowBatches*batchBytes, bufferBytes)
	return Window{bytes: least, least: least, most: bufferBytes}
}

// Bytes is the present size.
func (w *Window) Bytes() int { return w.bytes }

// Confirmed takes in that so many bytes were confirmed, the last of them a round trip
// after they were sent.
func (w *Window) Confirmed(now time.Time, bytes int, roundTrip time.Duration) {
	if w.fastest == 0 {
		w.fastest, w.since, w.confirmed = roundTrip, now.Add(-roundTrip), 0
	}
	w.fastest, w.confirmed = min(w.fastest, roundTrip), w.confirmed+bytes
	if elapsed := now.Sub(w.since); elapsed >= max(2*w.fastest, leastMeasurement) {
		w.bytes = min(max(int(2*float64(w.confirmed)*float64(w.fastest)/float64(elapsed)), w.least), w.most)
		w.since, w.confirmed = now, 0
	}
}

// Reconnected forgets the round trip, since the path may have changed.
func (w *Window) Reconnected() { w.fastest = 0 }
