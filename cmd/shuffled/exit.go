package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	exitFailure  = 1
	exitUsage    = 2
	exitFinished = 3   // recv came after its run had finished
	exitSignal   = 128 // plus the signal's number, as shells report it
)

// exitError is a failure with its own exit code, or one that needs no message.
type exitError struct {
	error
	code  int
	quiet bool
}

func (e exitError) Unwrap() error { return e.error }

func usageError(err error) error { return exitError{error: err, code: exitUsage} }

func exitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	if err != nil {
		return exitFailure
	}
	return 0
}

func isQuiet(err error) bool {
	e, _ := errors.AsType[exitError](err)
	return e.quiet
}

// interruptible returns a context that the next signal to stop ends, with an exitError as
// its cause. It also turns SIGPIPE into an error from the write.
func interruptible() context.Context {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // workers would inherit Ignore
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		s := (<-signals).(syscall.Signal)
		cancel(exitError{error: fmt.Errorf("interrupted by %s", unix.SignalName(s)), code: exitSignal + int(s)})
	}()
	return ctx
}

// explained returns why ctx has ended in place of an error that follows from that.
func explained(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// inBackground runs f, which may block for good on a standard stream, so that the caller
// can leave it behind.
func inBackground(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}
