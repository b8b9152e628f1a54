package selector

import "fmt"

// MaxKeyGroups is the limit on key groups, producers and consumers, as in
// Flink. It is also the number of key groups that an exchange has by default.
const MaxKeyGroups = 32768

// Config is the part of an exchange's declaration that decides routing.
type Config struct {
	// Partitioner is the routing rule. The zero value is Hash.
	Partitioner Partitioner

	// KeyType says how Hash reads keys. The zero value is String.
	KeyType KeyType

	// Producers is the number of producers, or 0 for an open exchange, which
	// producers join and leave at will.
	Producers int

	// Consumers is the number of consumers. Each reads one channel.
	Consumers int

	// KeyGroups is the number of groups that Hash divides keys into. A key
	// with hash h is in group h mod KeyGroups, which belongs to consumer
	// group*Consumers/KeyGroups. It must be set, whatever the partitioner:
	//
	//   - MaxKeyGroups, the usual choice, spreads keys most evenly.
	//   - A Flink job's max parallelism matches that job. Unless the job sets
	//     one, it is the smallest power of two that is at least
	//     Consumers + Consumers/2, but no less than 128 and no more than 32768.
	//   - Consumers matches Kafka (with Bytes keys) and early Flink releases.
	KeyGroups int
}

// Validate reports the first thing wrong with c, and how to put it right.
func (c Config) Validate() error {
	if err := partitioners.check(c.Partitioner); err != nil {
		return err
	}
	if err := keyTypes.check(c.KeyType); err != nil {
		return err
	}
	switch {
	case c.Consumers < 1 || c.Consumers > MaxKeyGroups:
		return fmt.Errorf("%d consumers is out of range: use 1 to %d", c.Consumers, MaxKeyGroups)
	case c.Producers < 0 || c.Producers > MaxKeyGroups:
		return fmt.Errorf("%d producers is out of range: use 1 to %d, or 0 for an open exchange",
			c.Producers, MaxKeyGroups)
	case c.KeyGroups < 1 || c.KeyGroups > MaxKeyGroups:
		return fmt.Errorf("%d key groups is out of range: use 1 to %d", c.KeyGroups, MaxKeyGroups)
	case c.Partitioner == Hash && c.Consumers > c.KeyGroups:
		return fmt.Errorf("%d key groups cannot cover %d consumers: use at least %[2]d key groups or at most %[1]d consumers",
			c.KeyGroups, c.Consumers)
	case c.pointwise() && c.Producers == 0:
		return fmt.Errorf("%s cannot wire an open exchange (0 producers): declare the number of producers, or use rebalance",
			c.Partitioner)
	case c.Partitioner == Forward && c.Producers != c.Consumers:
		return fmt.Errorf("forward needs as many producers as consumers, not %d and %d: make them equal, or use rescale",
			c.Producers, c.Consumers)
	}
	return nil
}

// Outputs returns the consumers wired to a producer, from first up to but not
// including end. They are the ones that see its events, whether or not they
// get records: a share under [Forward] and [Rescale], as in Flink's POINTWISE
// distribution, and otherwise all of them, even under [Global].
//
// c must be valid and, unless the exchange is open, 0 <= producer < Producers.
func (c Config) Outputs(producer int) (first, end int) {
	if !c.pointwise() {
		return 0, c.Consumers
	}
	first = ceilDiv(producer*c.Consumers, c.Producers)
	end = ceilDiv((producer+1)*c.Consumers, c.Producers)
	return min(first, end-1), end // surplus producers share a consumer
}

// Inputs is the inverse of [Config.Outputs]: it returns the producers wired to
// a consumer, from first up to but not including end. An open exchange has no
// fixed producers, so its range is empty.
//
// c must be valid and 0 <= consumer < Consumers.
func (c Config) Inputs(consumer int) (first, end int) {
	if !c.pointwise() {
		return 0, c.Producers
	}
	first = consumer * c.Producers / c.Consumers
	end = (consumer + 1) * c.Producers / c.Consumers
	return first, max(end, first+1) // surplus consumers share a producer
}

func (c Config) pointwise() bool {
	return c.Partitioner == Forward || c.Partitioner == Rescale
}

func ceilDiv[T int | uint64](a, b T) T { return (a + b - 1) / b }
