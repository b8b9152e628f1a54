package exchange

import "github.com/shuffled-dev/shuffled/frame"

// Totals counts what a hub has done since it started.
type Totals struct {
	Records      uint64 `json:"records"`
	BytesIn      uint64 `json:"bytes_in"`
	BytesOut     uint64 `json:"bytes_out"`
	BytesCarried uint64 `json:"bytes_carried"` // copied a second time, in frames that straddled reads
	BytesShared  uint64 `json:"bytes_shared"`  // of those in and out, that went through shared memory
	Reads        uint64 `json:"reads"`
	Writes       uint64 `json:"writes"`
	Declared     uint64 `json:"exchanges_declared"`
	Failed       uint64 `json:"exchanges_failed"`
	Refused      uint64 `json:"connections_refused"`
	LinkErrors   uint64 `json:"connections_dropped"`
}

// Add adds o to t.
func (t *Totals) Add(o Totals) {
	*t = Totals{
		t.Records + o.Records, t.BytesIn + o.BytesIn, t.BytesOut + o.BytesOut, t.BytesCarried + o.BytesCarried, t.BytesShared + o.BytesShared,
		t.Reads + o.Reads, t.Writes + o.Writes, t.Declared + o.Declared, t.Failed + o.Failed, t.Refused + o.Refused, t.LinkErrors + o.LinkErrors,
	}
}

// The states of an exchange, a producer or a consumer.
const (
	StateWaiting   = "waiting"   // exchange: no producer has declared it
	StateRunning   = "running"   // exchange
	StateFailed    = "failed"    // exchange: also one that was cancelled or has expired
	StateRefused   = "refused"   // exchange: it was never admitted
	StateMissing   = "missing"   // consumer: has never connected
	StateConnected = "connected" // either
	StateAway      = "away"      // either: its link is down
	StateEnded     = "ended"     // producer: its End is here, and not yet confirmed by all
	StateFinished  = "finished"  // either
	StateLeft      = "left"      // producer: lost or replaced, with records still here
)

// TransportShared is the transport of a link whose records go through shared memory. The
// others are tcp, tls and unix.
const TransportShared = "shm"

// Status is a snapshot of one run of an exchange. A failed or refused one has no
// producers or consumers, and may share its name and run id with one that is live.
type Status struct {
	Name              string           `json:"name"`
	Run               string           `json:"run,omitempty"`
	State             string           `json:"state"`
	Error             string           `json:"error,omitempty"`
	AgeSeconds        float64          `json:"age_seconds"`
	EndedSeconds      float64          `json:"ended_seconds,omitempty"` // since it failed or was refused
	Partitioner       string           `json:"partitioner,omitempty"`
	DeclaredProducers int              `json:"declared_producers"` // 0 if open
	Records           uint64           `json:"records"`
	Bytes             uint64           `json:"bytes"`
	ClaimedBytes      int              `json:"claimed_bytes"` // of the pool, for segments
	UsedBytes         int              `json:"used_bytes"`
	Producers         []ProducerStatus `json:"producers"`       // only those of this daemon
	Consumers         []ConsumerStatus `json:"consumers"`       // in order of index; while waiting, only those that have come
	Group             *GroupStatus     `json:"group,omitempty"` // if it has members; each consumer is then a partition
	HotKeys           []HotKey         `json:"hot_keys,omitempty"`
	// Absent holds the declared producers that have neither come to this daemon nor
	// ended at another.
	Absent []int `json:"-"`
	// Declared is set while the run is running. Its schema is a user's text, and not for showing.
	Declared *frame.Declaration `json:"-"`
}

// ProducerStatus is a snapshot of one producer.
type ProducerStatus struct {
	Index            int     `json:"index"`
	Label            string  `json:"label"`
	State            string  `json:"state"`
	Transport        string  `json:"transport,omitempty"` // while it is connected
	FirstConsumer    int     `json:"first_consumer"`      // it is wired to these, inclusive
	LastConsumer     int     `json:"last_consumer"`
	Records          uint64  `json:"records"`
	CreditBytes      int     `json:"credit_bytes"`
	UnconfirmedBytes int     `json:"unconfirmed_bytes"`
	LagSeconds       float64 `json:"lag_seconds"`     // age of its oldest unconfirmed batch
	BlockedSeconds   float64 `json:"blocked_seconds"` // how long it has kept saying that it is waiting
	AwaySeconds      float64 `json:"away_seconds"`
	Barrier          uint64  `json:"barrier,omitempty"` // the barrier that it is waiting behind
}

// ConsumerStatus is a snapshot of one consumer's slot.
type ConsumerStatus struct {
	Index            int     `json:"index"`
	Label            string  `json:"label"`
	State            string  `json:"state"`
	Transport        string  `json:"transport,omitempty"` // while it is connected
	Records          uint64  `json:"records"`             // routed to it
	ConfirmedRecords uint64  `json:"confirmed_records"`
	BacklogBytes     int     `json:"backlog_bytes"`     // not yet sent
	UnconfirmedBytes int     `json:"unconfirmed_bytes"` // the backlog included
	CreditBytes      int     `json:"credit_bytes"`
	LagSeconds       float64 `json:"lag_seconds"`     // age of its oldest unconfirmed record
	StalledSeconds   float64 `json:"stalled_seconds"` // since it last confirmed, if it has anything to confirm
	AwaySeconds      float64 `json:"away_seconds"`
}

// HotKey is a key with a large share of an exchange's recent records.
type HotKey struct {
	Key      string  `json:"key"`
	Share    float64 `json:"share"`
	Consumer int     `json:"consumer"` // or NoConsumer
}

// NoConsumer is the consumer of a hot key that does not decide where its records go.
const NoConsumer = -1

// Work is what decides whether a daemon may stop.
type Work struct {
	Started     bool   // an exchange has been declared
	Producing   bool   // a producer of this daemon has not finished
	Running     bool   // an exchange has not finished, here or through other daemons
	Failed      uint64 // exchanges that have failed
	Undelivered uint64 // records not yet confirmed
}
