package main

import (
	"context"
	"errors"
	"io"
	"log"

	"github.com/shuffled-dev/shuffled/client"
)

// recordsPerCommit bounds a transaction while records keep coming.
const recordsPerCommit = 10_000

// counter is one member of the group. All that it knows for good is in the store, so it hands no state over.
type counter struct {
	member      *client.Consumer
	store       *store
	partitions  map[int]*partition // that it owns
	uncommitted int                // records
	failed      error              // after this, nothing may be confirmed, not even while leaving
}

type partition struct {
	epoch uint64
	added map[string]int64 // to each key, since the last commit
}

// read counts until the input or ctx ends. It commits whenever it would otherwise wait.
func (c *counter) read(ctx context.Context) error {
	for ctx.Err() == nil {
		batch, err := c.member.TryNextBatch()
		if err == nil && len(batch) == 0 {
			if err := c.commit(); err != nil {
				return err
			}
			batch, err = c.member.NextBatch(ctx)
		}
		for _, r := range batch {
			c.partitions[r.Partition].added[string(r.Key)]++
		}
		c.uncommitted += len(batch)
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, context.Canceled):
			return nil
		case errors.Is(err, client.ErrConfirmNeeded), c.uncommitted >= recordsPerCommit && err == nil:
			err = c.commit()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *counter) onEvent(e client.Event) error {
	switch e.Kind {
	case client.EventAssigned:
		c.partitions[e.Partition] = &partition{epoch: e.Epoch, added: map[string]int64{}}
		token, ours, err := c.store.claim(e.Partition, e.Epoch)
		if err != nil {
			return err
		} else if !ours {
			c.forfeit(e.Partition)
			return nil
		}
		log.Printf("took partition %d", e.Partition)
		return e.Restore(token) // skips what an earlier owner committed and did not live to confirm
	case client.EventRevoked:
		defer delete(c.partitions, e.Partition)
		return c.commit()
	case client.EventLost:
		delete(c.partitions, e.Partition) // the next owner gets what was not committed
	}
	return nil
}

// commit stores what has been counted, and only then confirms it.
func (c *counter) commit() error {
	if c.failed == nil {
		c.failed = c.save()
	}
	if c.failed == nil {
		c.member.Confirm()
		c.uncommitted = 0
	}
	return c.failed
}

// save writes each partition's new counts, with a token for the records that they include.
func (c *counter) save() error {
	var updates []update
	for index, p := range c.partitions {
		if len(p.added) > 0 {
			token, err := c.member.Checkpoint(index)
			if err != nil {
				return err
			}
			updates = append(updates, update{index, p.epoch, token, p.added})
			p.added = map[string]int64{}
		}
	}
	refused, err := c.store.write(updates)
	for _, index := range refused {
		c.forfeit(index)
	}
	return err
}

// forfeit is for a partition that went to another member while this one was frozen or cut off.
func (c *counter) forfeit(index int) {
	log.Printf("partition %d has a later owner", index)
	c.member.Forfeit(index)
}
