package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const (
	defaultMemberTimeout = 3 * time.Second
	defaultStateBytes    = 16 << 20
	mostStateBytes       = 1 << 30
)

// Origin says how a partition came to a member. It is 0 in any event but EventAssigned.
type Origin uint8

const (
	// OriginNew is a partition that has had no owner in this run, as far as the coordinator knows.
	OriginNew = Origin(consume.OriginNew)
	// OriginHandover is one that its last owner handed over, with whatever state it gave.
	OriginHandover = Origin(consume.OriginHandover)
	// OriginOrphaned is one whose last owner died, was lost, or left when there was nobody to take
	// it. No state comes with it.
	OriginOrphaned = Origin(consume.OriginOrphaned)
)

// String returns "new", "handover" or "orphaned", and otherwise "none".
func (o Origin) String() string {
	return cmp.Or(map[Origin]string{OriginNew: "new", OriginHandover: "handover", OriginOrphaned: "orphaned"}[o], "none")
}

// newSession completes hello, and returns the consumer's logic and the names to connect to.
func (c ConsumerConfig) newSession(now time.Time, hello *wire.Hello, names []string, driver session.Driver) (*consume.Consumer, []string, error) {
	if hello.Features |= wire.FeatureCheckpoints; c.Group {
		hello.Features, hello.Required = hello.Features|wire.FeatureGroups, hello.Required|wire.FeatureGroups
		hello.MemberTimeout = cmp.Or(c.MemberTimeout, defaultMemberTimeout)
		hello.Timeout = min(hello.Timeout, max(hello.MemberTimeout/2, rules.MinTimeout))
	} else if c.Checkpoint != nil {
		hello.Required |= wire.FeatureCheckpoints
	}
	if err := cmp.Or(rules.CheckHello(*hello), c.checkGroup(names)); err != nil {
		return nil, nil, err
	}
	bufferBytes := cmp.Or(c.BufferBytes, batching.DefaultBufferBytes)
	if !c.Group {
		core := consume.New(now, *hello, bufferBytes, driver)
		if c.Checkpoint == nil {
			return core, names, nil
		}
		return core, names, core.Restore(now, c.Index, c.Checkpoint)
	}
	coordinator := cmp.Or(c.Coordinator, names[0])
	if !slices.Contains(names, coordinator) {
		names = append(names, coordinator)
	}
	_, err := checkAddrs([]string{coordinator})
	group := consume.Group{Coordinator: slices.Index(names, coordinator), CoordinatorName: coordinator, MaxStateBytes: cmp.Or(c.MaxStateBytes, defaultStateBytes)}
	return consume.NewMember(now, *hello, bufferBytes, driver, group), names, err
}

func (c ConsumerConfig) checkGroup(names []string) *frame.Error {
	switch {
	case !c.Group && (c.Coordinator != "" || c.MemberTimeout != 0 || c.MaxStateBytes != 0):
		return frame.Errorf(frame.CodeInvalid, "Coordinator (--coordinator), MemberTimeout (--member-timeout) and MaxStateBytes are for the members of a group: set Group (--group), or leave them out")
	case c.Checkpoint != nil && c.Fresh:
		return frame.Errorf(frame.CodeInvalid, "a Checkpoint carries on from an earlier consumer, and Fresh refuses to: leave one of them out")
	case c.Checkpoint != nil && c.Group:
		return frame.Errorf(frame.CodeInvalid, "a member has a checkpoint for each partition: leave Checkpoint out, and call Restore on each EventAssigned")
	case c.MaxStateBytes < 0 || c.MaxStateBytes > mostStateBytes:
		return frame.Errorf(frame.CodeInvalid, "MaxStateBytes is %d, and must be from 1 to %d", c.MaxStateBytes, mostStateBytes)
	case c.Group && c.Coordinator == "" && slices.ContainsFunc(names, func(name string) bool { return name != names[0] }):
		return frame.Errorf(frame.CodeInvalid, "a group with %d daemons needs one of them to coordinate it: give all members the same Coordinator (--coordinator), such as %s", len(names), names[0])
	}
	return nil
}

// handover is what an event about ownership carries.
type handover struct {
	consumer *Consumer
	state    []byte
	err      error // of the handler's last HandOver or Restore
}

// State returns what the partition's last owner handed over, for EventAssigned and
// EventStateNotTaken. It is nil if there is none. The bytes are the caller's to keep.
func (e Event) State() []byte {
	if e.handover == nil {
		return nil
	}
	return e.handover.state
}

// HandOver gives the state that the partition's next owner is to have. Call it from the handler of
// EventRevoked; the state must not change until the read or Close that called the handler returns,
// or calls it again. State that is not nil must account for every record of the partition that has
// been handed out, and so confirms them.
//
// It returns ErrTooLarge for more than MaxStateBytes. Unless a later call succeeds, an error fails the
// consumer when the handler returns.
func (e Event) HandOver(state []byte) error {
	return e.call(func(core *consume.Consumer) error { return core.HandOver(e.Partition, state) })
}

// Restore has the partition skip the records that a token from [Consumer.Checkpoint] covers. Call it
// from the handler of EventAssigned. A nil token does nothing.
//
// It returns ErrBadCheckpoint for a token that cannot be used. Unless a later call succeeds, an error
// fails the consumer when the handler returns. That a token is too old may only come out later, as the
// error of a read.
func (e Event) Restore(token []byte) error {
	return e.call(func(core *consume.Consumer) error {
		if token == nil {
			return nil
		}
		return core.Restore(time.Now(), e.Partition, token)
	})
}

func (e Event) call(f func(*consume.Consumer) error) error {
	h := e.handover
	if h == nil {
		return frame.Errorf(frame.CodeInvalid, "HandOver is for a member's EventRevoked and Restore for its EventAssigned, and this event is of kind %d", e.Kind)
	}
	h.consumer.m.mu.Lock()
	defer h.consumer.m.mu.Unlock()
	h.err = f(h.consumer.core)
	return h.err
}

// Checkpoint returns a token for all that has been handed out of one partition. A fixed consumer gives
// its Index. It needs ManualConfirm.
//
// Store the token in the same transaction as the state that those records led to, and then call Confirm.
// That confirms every partition, so a member stores a token for each that has had records since the last
// time. A successor that restores the token is not given those records again, even if this consumer
// died before it confirmed them. Later releases will read the token.
func (c *Consumer) Checkpoint(partition int) ([]byte, error) {
	if c.stored.Load() != nil {
		return nil, frame.Errorf(frame.CodeInvalid, "a stored exchange has no checkpoints: a consumer that fails reads its share again from the start")
	}
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.core.Checkpoint(partition)
}

// Forfeit gives up one of a member's partitions at once, and confirms no more of it. Call it before Confirm
// when a store has refused this member's epoch. EventLost follows, with no more of the partition's
// records. It does nothing if the member does not own the partition.
func (c *Consumer) Forfeit(partition int) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.core.Forfeit(partition)
}

// Leave is Close, with a result. A member hears EventRevoked for each of its partitions, and then waits
// until others have taken them, until ctx ends, or until nothing has moved for Grace. If the state of
// some is not known to have been taken, it hears EventStateNotTaken and Leave returns ErrStateNotTaken.
// A member that has failed hands nothing over, and gets its failure.
//
// What was handed out and not confirmed goes to the next owner, marked Redelivered, unless state goes
// with it. After io.EOF nothing is handed over: each member keeps the final state of its partitions.
func (c *Consumer) Leave(ctx context.Context) error {
	defer c.disconnect()
	for {
		event, err := c.leaveStep(ctx)
		if err != nil || event.Kind == 0 {
			return err
		}
		if err := c.handle(event); err != nil {
			return err
		}
	}
}

func (c *Consumer) leaveStep(ctx context.Context) (consume.Event, error) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	for {
		if event, err := c.core.Leave(time.Now()); !errors.Is(err, consume.ErrEmpty) {
			return event, err
		}
		if c.m.wait(ctx) != nil {
			c.core.StopWaiting()
		}
	}
}

// interrupted is for a read whose context had ended.
func (c *Consumer) interrupted(err error) error {
	if c.member {
		c.m.mu.Lock()
		defer c.m.mu.Unlock()
		c.core.Asked()
	}
	return err
}
