package consume

// Declared reports whether a daemon has declared the run, as one in memory.
func (c *Consumer) Declared() bool { return c.gate != nil }

// Hand puts so many records of a stored exchange at hand, for the calls that take them. The
// consumer must have failed, so that nothing is confirmed. It needs no lock.
func (c *Consumer) Hand(producer, partition, count int, body []byte) {
	r := &c.reading
	r.body, r.at, r.left, r.producer, r.partition = body, 0, count, producer, partition
}
