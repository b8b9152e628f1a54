package client_test

import (
	"context"
	"fmt"
	"strconv"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/server"
)

// A count moves with its partition when a member leaves.
func ExampleEvent_HandOver() {
	ctx := context.Background()
	daemon := must(server.Start(server.Config{Listen: []string{"127.0.0.1:0"}}))
	defer daemon.Close()
	p := must(client.NewProducer(client.ProducerConfig{Addr: daemon.Addr(), Exchange: "clicks", Consumers: 2, PartitionFunc: func(key []byte, _ int) int { return int(key[0] - '0') }}))
	defer p.Abort(nil)

	join := func(counts map[int]int) *client.Consumer {
		return must(client.NewConsumer(client.ConsumerConfig{Addrs: []string{daemon.Addr()}, Exchange: "clicks", Group: true, OnEvent: func(e client.Event) (err error) {
			switch {
			case e.Kind == client.EventAssigned && e.State() != nil:
				counts[e.Partition], err = strconv.Atoi(string(e.State()))
			case e.Kind == client.EventRevoked:
				err = e.HandOver([]byte(strconv.Itoa(counts[e.Partition])))
				delete(counts, e.Partition)
			case e.Kind == client.EventLost:
				delete(counts, e.Partition)
			}
			return err
		}}))
	}
	click := func(key string, c *client.Consumer, counts map[int]int) {
		check(p.Send(ctx, []byte(key), nil))
		counts[must(c.Next(ctx)).Partition]++
	}

	first, second := map[int]int{}, map[int]int{}
	a := join(first)
	click("0", a, first)
	b := join(second)
	defer b.Close()
	for len(second) == 0 { // until b has taken partition 1; a member hears of handovers when it reads
		must(a.TryNextBatch())
		must(b.TryNextBatch())
	}
	check(a.Leave(ctx))
	click("0", b, second)
	fmt.Println(second)
	// Output: map[0:2 1:0]
}
