package client_test

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/selector"
	"github.com/shuffled-dev/shuffled/server"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Count words in two consumers. Each word goes to one of them.
func Example() {
	ctx := context.Background()
	daemon := must(server.Start(server.Config{Listen: []string{"127.0.0.1:0"}}))
	defer daemon.Close()

	// A new run id for each launch keeps it apart from every other under the same name.
	launch := client.Options{Run: rand.Text()}

	var counts [2]chan map[string]int
	for i := range counts {
		counts[i] = make(chan map[string]int)
		go func() {
			c := must(client.NewConsumer(client.ConsumerConfig{Addrs: []string{daemon.Addr()}, Exchange: "words", Index: i, Options: launch}))
			defer c.Close()
			seen := map[string]int{}
			for r, err := range c.Records(ctx) {
				check(err)
				seen[string(r.Key)]++
			}
			counts[i] <- seen
		}()
	}

	p := must(client.NewProducer(client.ProducerConfig{Addr: daemon.Addr(), Exchange: "words", Consumers: 2, Options: launch}))
	for word := range strings.FieldsSeq("to be or not to be") {
		check(p.Send(ctx, []byte(word), nil))
	}
	check(p.Close(ctx)) // returns once both consumers have confirmed everything

	fmt.Println(<-counts[0], <-counts[1])
	// Output: map[or:1 to:2] map[be:2 not:1]
}

// Send typed values with integer keys, and see watermarks between the records.
func ExampleWriter() {
	ctx := context.Background()
	daemon := must(server.Start(server.Config{Listen: []string{"127.0.0.1:0"}}))
	defer daemon.Close()

	type click struct {
		User int64
		Page string
	}
	go func() {
		p := must(client.NewProducer(client.ProducerConfig{Addr: daemon.Addr(), Exchange: "clicks", Consumers: 1, KeyType: selector.Int64}))
		w := client.NewWriter(p,
			func(dst []byte, c click) []byte { return binary.BigEndian.AppendUint64(dst, uint64(c.User)) },
			func(dst []byte, c click) ([]byte, error) { return append(dst, c.Page...), nil })
		check(w.Write(ctx, click{7, "/home"}))
		check(p.Watermark(ctx, 1000))
		check(w.Write(ctx, click{8, "/cart"}))
		check(p.Close(ctx))
	}()

	c := must(client.NewConsumer(client.ConsumerConfig{
		Addrs: []string{daemon.Addr()}, Exchange: "clicks",
		OnEvent: func(e client.Event) error {
			if e.Kind == client.EventWatermark {
				fmt.Println("watermark", e.Watermark)
			}
			return nil
		},
	}))
	defer c.Close()
	for r, err := range c.Records(ctx) {
		check(err)
		fmt.Println(binary.BigEndian.Uint64(r.Key), string(r.Value))
	}
	// Output:
	// 7 /home
	// watermark 1000
	// 8 /cart
}

// Confirm records only once they are stored.
func ExampleConsumer_Confirm() {
	ctx := context.Background()
	daemon := must(server.Start(server.Config{Listen: []string{"127.0.0.1:0"}}))
	defer daemon.Close()
	go func() {
		p := must(client.NewProducer(client.ProducerConfig{Addr: daemon.Addr(), Exchange: "orders", Consumers: 1}))
		check(p.Send(ctx, nil, []byte("tea")))
		check(p.Close(ctx))
	}()

	c := must(client.NewConsumer(client.ConsumerConfig{Addrs: []string{daemon.Addr()}, Exchange: "orders", ManualConfirm: true}))
	defer c.Close()
	var pending []string
	store := func() {
		for _, order := range pending {
			fmt.Println("stored", order)
		}
		pending = nil
		c.Confirm()
	}
	for r, err := range c.Records(ctx) {
		if errors.Is(err, client.ErrConfirmNeeded) {
			store()
			continue
		}
		check(err)
		pending = append(pending, string(r.Value))
	}
	store()
	// Output: stored tea
}
