// Package client sends records to a shuffled daemon and reads them from it.
//
// A [Producer] declares an exchange and sends it records. The daemon routes each to
// one of the exchange's consumers, or to all, and a [Consumer] reads its share.
// Producers, consumers and the daemon may start in any order.
//
// Give each launch of a job a new [Options].Run, and no launch can be mistaken for another.
//
// Records from one producer to one consumer arrive in order. A producer keeps each
// record until its consumers have confirmed it, and both sides reconnect by
// themselves, so a cut link or a restarted daemon loses nothing and repeats nothing.
// A slow consumer makes [Producer.Send] wait; no memory grows. docs/guarantees.md
// lists every fault and its outcome.
//
// With [ConsumerConfig].Group, consumers may come and go, and partitions move between them with
// their state. [Consumer.Checkpoint] keeps state in a store exact across crashes. See docs/groups.md.
//
// With [ProducerConfig].Store, the daemon keeps the records on its disk instead. Producers then
// finish by themselves, and consumers read later, as often as they like; see docs/stored.md.
package client
