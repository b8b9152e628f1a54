package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/ledger"
)

// reading is the task of reading one channel of a stored exchange.
type reading struct {
	*consumer
	index   int
	account *ledger.Account
	// deaths holds, for each consumer that is to be killed at it, the records that it reads first.
	deaths []uint64
}

// read prepares the stage in which --readers consumers at a time work through the channels.
func (r *round) read(l *load) (func(context.Context) error, error) {
	var sent uint64
	for _, p := range r.written.producers {
		sent += p.sent
	}
	tasks := r.readings(l, sent*r.o.copies())
	l.o.Records, l.expected, l.arrived = sent, sent*r.o.copies(), l.countArrivals
	r.follow(l.arrived)
	queue := make(chan reading, len(tasks))
	for _, t := range tasks {
		queue <- t
	}
	close(queue)
	routes := make([][]string, min(r.o.Readers, len(tasks)))
	for i := range routes {
		var err error
		if routes[i], err = l.routes(fmt.Sprint("reader ", i)); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context) error {
		if l.chaos != nil && sent > 0 {
			defer l.chaos.start(ctx)()
		}
		var readers sync.WaitGroup
		for _, addrs := range routes {
			goOrFail(&readers, l.fail, func() error {
				for t := range queue {
					if err := t.run(ctx, addrs); err != nil {
						return named(t.name, err)
					}
				}
				return nil
			})
		}
		readers.Wait()
		return nil
	}, nil
}

// readings returns the tasks, which have so many records in all, with this round's part of the
// consumer kills.
func (r *round) readings(l *load, records uint64) (tasks []reading) {
	for e, books := range r.written.ledgers {
		for i, account := range books.Accounts {
			tasks = append(tasks, reading{index: i, account: account, consumer: &consumer{
				load: l, name: l.clientName("consumer", i), exchange: r.exchanges[e], account: account, slow: i < r.o.SlowConsumers,
			}})
		}
		l.ledgers = append(l.ledgers, books)
	}
	if had, random := r.result.Injected, r.killer.random; had != nil {
		for range part(r.o.ConsumerKills-had.ConsumerKills, r.left) {
			t := &tasks[random.IntN(len(tasks))]
			t.deaths = append(t.deaths, random.Uint64N(records/uint64(len(tasks))+1))
			had.ConsumerKills++
		}
	}
	return tasks
}

// run reads the channel to its end. A consumer that takes a dead one's place starts from the top.
func (t reading) run(ctx context.Context, addrs []string) error {
	config := client.ConsumerConfig{Addrs: addrs, Exchange: t.exchange, Index: t.index, ReadOnly: true, Options: t.load.options}
	for _, records := range t.deaths {
		if err := t.with(ctx, config, func(ctx context.Context, from *client.Consumer) error { return t.readSome(ctx, from, records) }); err != nil {
			return err
		}
		t.account.Restart()
	}
	return t.with(ctx, config, t.read)
}

func (reading) with(ctx context.Context, config client.ConsumerConfig, read func(context.Context, *client.Consumer) error) error {
	from, err := client.NewConsumer(config)
	if err != nil {
		return err
	}
	defer from.Close()
	return read(ctx, from)
}

func (t reading) readSome(ctx context.Context, from *client.Consumer, records uint64) error {
	for range records {
		record, err := from.Next(ctx)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		t.account.Enter(&record)
	}
	return nil
}
