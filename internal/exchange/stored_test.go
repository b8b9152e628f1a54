package exchange_test

import (
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
)

// cede offers the name to a store, which takes it unless it has a refusal.
func (d *daemon) cede(refusal *frame.Error) *frame.Error {
	d.t.Helper()
	defer d.flush()
	return d.Cede(d.now, d.name, d.runID, func() *frame.Error {
		if refusal == nil {
			d.Stored = func(string, string) *frame.Error { return frame.Errorf(frame.CodeStored, "it is on disk") }
		}
		return refusal
	})
}

func TestOnlyAProducerThatComesToAStoredRunCountsAsRefused(t *testing.T) {
	d := newDaemon(t, 1, 1)
	check.Equal(t, d.cede(nil), nil)
	d.consumer(0).hears("close stored: it is on disk") // which is how a reader finds out
	check.Equal(t, d.totals().Refused, 0)
	d.producer(0).hears("close stored: it is on disk")
	check.Equal(t, d.totals().Refused, 1)
}

func TestWaitingConsumersAreToldOnceTheirRunIsStored(t *testing.T) {
	d := newDaemon(t, 1, 1)
	full := frame.Errorf(frame.CodeLimit, "no room")
	check.Equal(t, d.cede(full), full)
	c := d.consumer(0).isIn()
	check.Equal(t, d.cede(full), full)
	c.isIn()
	check.Equal(t, d.cede(nil), nil)
	c.hears("close stored: it is on disk")
	d.lists()
}

func TestARunInMemoryKeepsItsName(t *testing.T) {
	d := newDaemon(t, 2, 1)
	p := d.producer(0)
	check.Prints(t, d.cede(nil), "conflict: * is running in memory*--store*")
	p.isIn()
	d.producer(1).isIn()
}
