package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// CancelConfig names a run to cancel. Only Exchange is required. Options about records, such as
// buffers and compression, have no effect.
type CancelConfig struct {
	// Addrs are the run's daemons, as in [ConsumerConfig].
	Addrs []string
	// Exchange is the exchange's name. Options.Run is the run's id, if it has one.
	Exchange string

	Options
}

// Cancel ends a run now. Its clients fail with ErrCancelled, and the daemons drop its
// records. Without a run id, the exchange's name is then free for a new run.
//
// Each daemon is asked once. Cancel returns nil if all of them answered, and some had the
// run. One that does not answer is ErrUnavailable; the others have still been told. If none
// had the run, the error is ErrAlreadyFinished from those that saw it end, in any way, and
// ErrInvalid from the rest, which name the runs that the exchange does have.
func Cancel(ctx context.Context, c CancelConfig) error {
	hello, err := c.hello(time.Now(), c.Exchange, 0)
	if err != nil {
		return err
	}
	hello.Features, hello.Required, hello.Consumer, hello.Cancel = wire.FeatureRuns, wire.FeatureRuns, true, true
	if err := rules.CheckHello(hello); err != nil {
		return err
	}
	names, err := checkAddrs(c.Addrs)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, hello.Timeout)
	defer cancel()
	answers := make([][]error, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { answers[i] = c.askAll(ctx, name, hello) })
	}
	asking.Wait()
	all := slices.Concat(answers...)
	if slices.Contains(all, nil) { // a run need not use every daemon, and its consumers pass the word on
		all = slices.DeleteFunc(all, func(err error) bool { return errors.Is(err, ErrInvalid) || errors.Is(err, ErrAlreadyFinished) })
	}
	return errors.Join(all...)
}

// askAll asks each daemon behind a name.
func (c CancelConfig) askAll(ctx context.Context, name string, hello wire.Hello) []error {
	addrs, err := resolve(ctx, name)
	if err != nil {
		return []error{fmt.Errorf("%w: %s: %w", ErrUnavailable, name, err)}
	}
	answers := make([]error, len(addrs))
	var asking sync.WaitGroup
	for i, addr := range addrs {
		asking.Go(func() { answers[i] = c.ask(ctx, name, addr, hello) })
	}
	asking.Wait()
	// A name such as localhost has addresses that nothing listens on.
	unused := func(err error) bool {
		e, ok := errors.AsType[*net.OpError](err)
		return ok && e.Op == "dial" && !e.Timeout()
	}
	if used := slices.DeleteFunc(slices.Clone(answers), unused); len(used) > 0 {
		return used
	}
	return answers
}

func (c CancelConfig) ask(ctx context.Context, name, addr string, hello wire.Hello) error {
	word, err := c.exchangeFrames(ctx, name, addr, hello)
	switch {
	case err != nil && !session.Final(err):
		return fmt.Errorf("%w: the daemon at %s was not told: %w", ErrUnavailable, addr, cmp.Or(ctx.Err(), err))
	case err != nil:
		return fmt.Errorf("daemon at %s: %w", addr, err)
	case word.Code == frame.CodeFinished:
		return nil
	}
	return fmt.Errorf("daemon at %s: %w", addr, session.StrictRefusal(hello.Required, word))
}

func (c CancelConfig) exchangeFrames(ctx context.Context, name, addr string, hello wire.Hello) (*frame.Error, error) {
	conn, _, err := c.dialer(name, addr, hello.Timeout).Dial(ctx, func() {})
	if err != nil {
		return nil, err
	}
	_ = conn.Write([][]byte{frame.Append(nil, hello.Type(), hello)}) // if this fails, so does the read
	t, payload, err := conn.Read()
	if err != nil {
		return nil, err
	}
	if t != frame.TypeClose {
		return nil, session.Unexpected(t)
	}
	return frame.ParseError(payload.B), nil
}
