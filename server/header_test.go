package server

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
)

// schema is what a producer declares of its records.
type schema struct {
	text     string
	isHeader bool
}

func (s schema) producer(t *testing.T, addr string, index int) *client.Producer {
	return newProducer(t, client.ProducerConfig{Addr: addr, Index: index, Producers: 2, Consumers: 1, Schema: s.text, CSVHeader: s.isHeader})
}

func TestWhichSchemasAgree(t *testing.T) {
	const conflict = "(conflict)"
	for name, c := range map[string]struct {
		first, second schema
		want          string
	}{
		"spelling":            {schema{"ID,Name", true}, schema{`"id", name`, true}, "ID,Name"},
		"empty first":         {schema{"", true}, schema{"id", true}, "id"},
		"empty second":        {schema{"id", true}, schema{"", true}, "id"},
		"both empty":          {schema{"", true}, schema{"", true}, ""},
		"empty and text":      {schema{"", true}, schema{"id", false}, "id"},
		"empty and none":      {schema{"", true}, schema{}, ""},
		"header and its text": {schema{"id", true}, schema{"id", false}, "id"},
		"order":               {schema{"id,name", true}, schema{"name,id", true}, conflict},
		"header and text":     {schema{"id", true}, schema{"ID", false}, conflict},
		"text":                {schema{"id", false}, schema{"ID", false}, conflict},
		"none and header":     {schema{}, schema{"id", true}, conflict},
	} {
		for where, daemons := range map[string]int{"one daemon": 1, "two daemons": 2} {
			t.Run(name+" on "+where, func(t *testing.T) {
				ctx := testContext(t)
				var addrs []string
				for range daemons {
					addrs = append(addrs, newDaemon(t, Config{}).Addr())
				}
				consumer := newConsumer(t, client.ConsumerConfig{}, addrs...)
				var got string
				read := make(chan error, 1)
				reading, stop := context.WithCancel(ctx)
				defer stop()
				go func() {
					var err error
					got, err = consumer.Schema(reading)
					read <- errors.Join(err, new(tally).drain(reading, consumer))
				}()
				ok(t, c.first.producer(t, addrs[0], 0).Close(ctx))
				second := c.second.producer(t, addrs[daemons-1], 1)
				switch {
				case c.want != conflict:
					if ok(t, errors.Join(second.Close(ctx), <-read)); got != c.want {
						t.Errorf("the schema is %q, want %q", got, c.want)
					}
				case daemons == 1:
					err := second.Close(ctx)
					stop()
					wantError(t, <-read, context.Canceled)
					wantError(t, err, client.ErrConflict, c.first.text, c.second.text)
				default:
					wantError(t, <-read, client.ErrConflict, c.first.text, c.second.text)
				}
			})
		}
	}
}

func TestALateHeaderIsClaimedAndBindsLaterProducers(t *testing.T) {
	s := newDaemon(t, Config{})
	join := func(index int, header string) peer {
		hello := producerHello("x", 3)
		hello.Position.Index, hello.Declaration.Schema, hello.Declaration.CSVHeader = index, header, true
		return greetAs(t, s.Addr(), hello)
	}
	join(0, "").hear(frame.TypeCredit)
	before, header := s.shared.Pool.Stats().Free(), strings.Repeat("a", frame.MaxSchemaBytes)
	join(1, header).hear(frame.TypeWelcome)
	if claimed := before - s.shared.Pool.Stats().Free(); claimed < 2*len(header) {
		t.Errorf("%d bytes were claimed for the run's and the consumer's copy of %d", claimed, len(header))
	}
	wantError(t, join(2, "b").lastWord(), frame.CodeConflict, "producer 1", "producer 2")
}

func TestRecordsNeedAHeader(t *testing.T) {
	s, ctx := newDaemon(t, Config{}), testContext(t)
	p := schema{"", true}.producer(t, s.Addr(), 0)
	wantError(t, errors.Join(p.Send(ctx, nil, []byte("row")), p.Close(ctx)), client.ErrInvalid, "empty CSV header")
}
