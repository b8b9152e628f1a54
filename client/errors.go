package client

import (
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/checkpoint"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/consume"
)

// Errors to match with errors.Is. The error itself says who, why and what to change.
var (
	// ErrInvalid is a setting, an index, a key or a barrier id that makes no sense.
	ErrInvalid error = frame.CodeInvalid
	// ErrTooLarge is a record over the exchange's limit. The producer can go on. It is also
	// a partition's state over MaxStateBytes.
	ErrTooLarge error = frame.CodeTooLarge
	// ErrConflict is two declarations that differ, two producers on one index, or a Fresh
	// consumer that would inherit or displace. It is also fixed consumers mixed with members,
	// members that name different coordinators, a stored attempt that differs from the one that is
	// committed, and a client that would use a stored run as one in memory.
	ErrConflict error = frame.CodeConflict
	// ErrNoMemory means that the daemon's budget cannot admit the exchange or client.
	ErrNoMemory error = frame.CodeNoMemory
	// ErrLimit means that the daemon has too many connections or exchanges.
	ErrLimit error = frame.CodeLimit
	// ErrUnauthorized is a wrong token or certificate, or TLS on one end only.
	ErrUnauthorized error = frame.CodeUnauthorized
	// ErrFenced means that a later client has taken this one's index.
	ErrFenced error = frame.CodeFenced
	// ErrProducerLost means that a producer aborted, or vanished before its end.
	ErrProducerLost error = frame.CodeProducerLost
	// ErrConsumerLost means that a consumer aborted, or that it left with records
	// unconfirmed and nobody replaced it in time.
	ErrConsumerLost error = frame.CodeConsumerLost
	// ErrCancelled means that the run was ended by [Cancel].
	ErrCancelled error = frame.CodeCancelled
	// ErrAlreadyFinished means that the run finished without this client. From [Cancel], it
	// means that the run had ended, in any way.
	ErrAlreadyFinished error = frame.CodeAlreadyFinished
	// ErrDiskFull means that the daemon's disk, or its share of it, cannot hold a stored
	// producer's records. That attempt is removed, and nothing else is affected.
	ErrDiskFull error = frame.CodeDiskFull
	// ErrDamaged means that a file of a stored exchange is damaged or missing. It names the
	// producers to run again.
	ErrDamaged error = frame.CodeDamaged
	// ErrUnsupported means that the daemon is too old for what was asked of it, or has no
	// directory for stored exchanges.
	ErrUnsupported error = frame.CodeUnsupported
	// ErrUnavailable means that no daemon could be reached for the grace period.
	ErrUnavailable = session.ErrUnavailable
	// ErrClosed is the result of using a client after Close or Abort.
	ErrClosed = session.ErrClosed
	// ErrBadCheckpoint is a token that is damaged, is from another partition or run, or is older
	// than what has been confirmed.
	ErrBadCheckpoint = checkpoint.ErrBad
	// ErrStateNotTaken means that a member has left, and no other is known to have some of its state.
	ErrStateNotTaken = consume.ErrStateNotTaken
	// ErrConfirmNeeded is no failure. With ManualConfirm, it says that there is nothing
	// more to read and that a producer is waiting, maybe for [Consumer.Confirm].
	ErrConfirmNeeded = consume.ErrConfirmNeeded
)

func reasonText(reason error) string {
	if reason == nil {
		return "it was aborted"
	}
	return reason.Error()
}
