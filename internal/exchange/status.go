package exchange

import "time"

// Totals counts what a hub has done since it started.
type Totals struct {
	Records      uint64 `json:"records"`
	BytesIn      uint64 `json:"bytes_in"`
	BytesOut     uint64 `json:"bytes_out"`
	BytesCarried uint64 `json:"bytes_carried"` // copied a second time, in frames that straddled reads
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
		t.Records + o.Records, t.BytesIn + o.BytesIn, t.BytesOut + o.BytesOut, t.BytesCarried + o.BytesCarried, t.Reads + o.Reads,
		t.Writes + o.Writes, t.Declared + o.Declared, t.Failed + o.Failed, t.Refused + o.Refused, t.LinkErrors + o.LinkErrors,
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
	Producers         []ProducerStatus `json:"producers"` // only those of this daemon
	Consumers         []ConsumerStatus `json:"consumers"` // in order of index; while waiting, only those that have come
	HotKeys           []HotKey         `json:"hot_keys,omitempty"`
	// Absent holds the declared producers that have neither come to this daemon nor
	// ended at another.
	Absent []int `json:"-"`
}

// ProducerStatus is a snapshot of one producer.
type ProducerStatus struct {
	Index            int     `json:"index"`
	Label            string  `json:"label"`
	State            string  `json:"state"`
	FirstConsumer    int     `json:"first_consumer"` // it is wired to these, inclusive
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
	Records          uint64  `json:"records"` // routed to it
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

// AddWork adds the hub's work to w.
func (h *Hub) AddWork(w *Work) {
	w.Started = w.Started || h.totals.Declared > 0
	w.Failed += h.totals.Failed
	for _, x := range h.exchanges {
		if x.declared() && x.failure == nil {
			w.Producing = w.Producing || x.working()
			w.Running = w.Running || x.working() || !x.open()
			w.Undelivered += x.undelivered()
		}
	}
}

// Status returns copies of the hub's state, in time linear in its clients.
func (h *Hub) Status(now time.Time) ([]Status, Totals) {
	all := make([]Status, len(h.exchanges))
	for i, x := range h.exchanges {
		all[i] = x.status(now)
	}
	return all, h.totals
}

func (x *exchange) status(now time.Time) Status {
	s := Status{
		Name: x.name, State: StateWaiting, AgeSeconds: seconds(now, x.createdAt), DeclaredProducers: x.routing.Producers,
		Records: x.records, Bytes: x.bytes, Producers: []ProducerStatus{}, Consumers: []ConsumerStatus{},
	}
	if x.declared() {
		s.State, s.Partitioner = StateRunning, x.routing.Partitioner.String()
	}
	if x.failure != nil {
		s.State, s.Error = StateFailed, x.failure.Message
		return s
	}
	s.ClaimedBytes, s.UsedBytes = x.pool.Size()
	for _, p := range x.local {
		s.Producers = append(s.Producers, p.status(now))
	}
	for _, c := range x.consumers {
		s.Consumers = append(s.Consumers, c.status(now))
	}
	for index := range x.routing.Producers {
		if first, _ := x.routing.Outputs(index); x.byIndex[index] == nil && !x.consumers[first].ended.Has(index) {
			s.Absent = append(s.Absent, index)
		}
	}
	if x.hotKeys != nil {
		s.HotKeys = x.hotKeys.top(now, x.routing)
	}
	return s
}

func (p *producer) status(now time.Time) ProducerStatus {
	s := ProducerStatus{
		Index: p.id.Index, Label: p.label, State: StateConnected, FirstConsumer: p.first, LastConsumer: p.first + len(p.rows) - 1,
		Records: p.records, CreditBytes: p.seat.account.Held(), UnconfirmedBytes: p.seat.account.Used(),
	}
	switch {
	case p.finishedBy == len(p.rows):
		s.State = StateFinished
	case p.closed:
		s.State = StateLeft
	case p.ended:
		s.State = StateEnded
	case p.link == nil:
		s.State, s.AwaySeconds = StateAway, seconds(now, p.awaySince)
	}
	if p.inflight.Len() > 0 {
		s.LagSeconds = p.age(now, p.confirmed)
	}
	if p.link != nil && now.Sub(p.blockedAt) <= blockedGap {
		s.BlockedSeconds = seconds(now, p.blockedSince)
	}
	if p.resolved < p.barrier {
		s.Barrier = p.barrier
	}
	return s
}

func (c *consumer) status(now time.Time) ConsumerStatus {
	s := ConsumerStatus{Index: c.index, Label: c.label, State: StateConnected, Records: c.routed, ConfirmedRecords: c.confirmed}
	switch {
	case c.finished():
		s.State = StateFinished
	case c.holder.Incarnation == 0:
		s.State, s.AwaySeconds = StateMissing, seconds(now, c.x.createdAt)
	case c.link == nil:
		s.State, s.AwaySeconds = StateAway, seconds(now, c.awaySince)
	default:
		s.CreditBytes = c.window.Available()
	}
	if c.unconfirmedRuns > 0 {
		s.BacklogBytes, s.UnconfirmedBytes = c.view.Backlog(), c.view.Unconfirmed()
		oldest := c.runAt(0)
		s.LagSeconds, s.StalledSeconds = c.x.producers[oldest.Incarnation].age(now, oldest.Seq), seconds(now, c.progressAt)
	}
	return s
}

// age is how long ago an unconfirmed batch arrived, in seconds.
func (p *producer) age(now time.Time, seq uint64) float64 {
	return seconds(now, p.x.createdAt.Add(p.inflight.At(int(seq-p.confirmed)).at))
}

// seconds rounds up to a millisecond, so that only no time at all is 0.
func seconds(now, since time.Time) float64 {
	return float64((now.Sub(since)+time.Millisecond-1)/time.Millisecond) / 1000
}
