package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/shuffled-dev/shuffled/client"
)

var (
	count         = flag.Bool("count", false, "be the counter that counting.py describes")
	group         = flag.Bool("group", false, "count as a member")
	coordinator   = flag.String("coordinator", "", "the group's")
	memberTimeout = flag.Duration("member-timeout", 0, "this member's")
	store         = flag.String("store", "", "a directory for counts and tokens; without it they are handed over")
	crash         = flag.Bool("crash", false, "exit after the first write to the store, before confirming")
)

// saved is a partition's file in the store.
type saved struct {
	Counts map[string]int `json:"counts"`
	Token  []byte         `json:"token"`
}

type counter struct {
	consumer *client.Consumer
	counts   map[int]map[string]int // by partition
	active   map[int]bool           // has had a record since it was assigned
	dirty    map[int]bool           // and since it was stored
}

// runCounter counts until its input ends, or its standard input does.
func runCounter(ctx context.Context) (err error) {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin) // any end is the sign to leave
	}()
	c := &counter{counts: map[int]map[string]int{}, active: map[int]bool{}, dirty: map[int]bool{}}
	config := client.ConsumerConfig{
		Addrs: strings.Split(*addr, ","), Exchange: "x", Group: *group, Coordinator: *coordinator, MemberTimeout: *memberTimeout,
		ManualConfirm: *store != "", OnEvent: c.onEvent, Options: client.Options{Run: *runID},
	}
	if !*group {
		if config.Checkpoint, err = c.load(0, nil); err != nil {
			return err
		}
	}
	if c.consumer, err = client.NewConsumer(config); err != nil {
		return err
	}
	for err == nil {
		var batch []client.Record
		if batch, err = c.consumer.NextBatch(ctx); err == nil || errors.Is(err, client.ErrConfirmNeeded) {
			err = errors.Join(c.add(batch), c.commit())
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) {
		err = c.consumer.Leave(context.Background())
	}
	return errors.Join(err, json.NewEncoder(os.Stdout).Encode(c.counts))
}

func (c *counter) add(batch []client.Record) error {
	for _, r := range batch {
		counts := c.counts[r.Partition]
		if want := strconv.Itoa(counts[string(r.Key)]); string(r.Value) != want {
			return fmt.Errorf("key %s has %s where %s is due", r.Key, r.Value, want)
		}
		if !c.active[r.Partition] {
			fmt.Println("active", r.Partition)
		}
		counts[string(r.Key)]++
		c.active[r.Partition], c.dirty[r.Partition] = true, true
	}
	return nil
}

func (c *counter) onEvent(e client.Event) error {
	switch e.Kind {
	case client.EventAssigned:
		token, err := c.load(e.Partition, e.State())
		return errors.Join(err, e.Restore(token))
	case client.EventRevoked:
		defer delete(c.counts, e.Partition)
		delete(c.active, e.Partition)
		if *store != "" {
			return c.commit()
		}
		state, err := json.Marshal(saved{Counts: c.counts[e.Partition]})
		return errors.Join(err, e.HandOver(state))
	case client.EventLost:
		return fmt.Errorf("partition %d was lost", e.Partition)
	default:
		return nil
	}
}

func fileOf(partition int) string { return filepath.Join(*store, strconv.Itoa(partition)) }

// load takes a partition's counts from the store or from a handover, and returns its token.
func (c *counter) load(partition int, state []byte) (token []byte, err error) {
	if *store != "" {
		if state, err = os.ReadFile(fileOf(partition)); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	s := saved{Counts: map[string]int{}}
	if state != nil {
		err = json.Unmarshal(state, &s)
	}
	c.counts[partition] = s.Counts
	return s.Token, err
}

func (c *counter) commit() error {
	if *store == "" {
		return nil
	}
	for partition := range c.dirty {
		token, errToken := c.consumer.Checkpoint(partition)
		text, errText := json.Marshal(saved{c.counts[partition], token})
		path := fileOf(partition)
		if err := errors.Join(errToken, errText, os.WriteFile(path+".new", text, 0o600), os.Rename(path+".new", path)); err != nil {
			return err
		}
	}
	if *crash && len(c.dirty) > 0 {
		os.Exit(3)
	}
	clear(c.dirty)
	c.consumer.Confirm()
	return nil
}
