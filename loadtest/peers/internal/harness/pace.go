package harness

import "time"

// Pace calls send with each sequence number from 0, at that many a second, until it fails.
func Pace(rate int, send func(sequence uint64) error) error {
	ticks, err := newTicker(time.Now(), time.Second/time.Duration(rate))
	if err != nil {
		return err
	}
	defer ticks.Close()
	for sequence := uint64(0); err == nil; {
		var due int
		for due, err = ticks.wait(); err == nil && due > 0; due-- {
			err = send(sequence)
			sequence++
		}
	}
	return err
}
