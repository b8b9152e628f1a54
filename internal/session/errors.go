package session

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// ErrUnavailable means that no daemon could be reached within the grace period.
var ErrUnavailable = errors.New("daemon unavailable")

// ErrClosed is the result of using a client after it was closed or aborted.
var ErrClosed = errors.New("client is closed")

// Final reports whether connecting again cannot cure err.
func Final(err error) bool {
	e, ok := errors.AsType[*frame.Error](err)
	return ok && !e.Retry
}

// Unexpected is the error for a frame that the daemon should not have sent.
func Unexpected(t frame.Type) error {
	return frame.Errorf(frame.CodeMalformed, "the daemon sent an unexpected frame of type %d", t)
}

// StrictRefusal interprets the answer to a Hello that requires features. A daemon that is too
// old to know the frame calls it malformed.
func StrictRefusal(required frame.Features, answer *frame.Error) *frame.Error {
	switch {
	case answer.Code != frame.CodeMalformed:
	case required&wire.FeatureStore != 0:
		return frame.Errorf(frame.CodeUnsupported, "the daemon is too old for stored exchanges (it lacks the store feature): upgrade it, and give it a --data-dir")
	case required&wire.FeatureGroups != 0:
		return frame.Errorf(frame.CodeUnsupported, "the daemon is too old for groups (it lacks the groups feature): upgrade it, or use fixed consumers")
	case required&wire.FeatureCheckpoints != 0:
		return frame.Errorf(frame.CodeUnsupported, "the daemon is too old to restore a checkpoint (it lacks the checkpoints feature): upgrade it")
	default:
		return frame.Errorf(frame.CodeUnsupported, "the daemon is too old for run ids, --fresh and cancel (it lacks the runs feature): upgrade it, or do without them")
	}
	return answer
}

// Unavailable is the error for a client that has given up on a daemon. If the daemon kept
// refusing it for want of room, the error matches that reason too.
func Unavailable(what string, after fmt.Stringer, last error) error {
	err := fmt.Errorf("%w: gave up on %s after %v", ErrUnavailable, what, after)
	for _, code := range []frame.Code{frame.CodeNoMemory, frame.CodeLimit} {
		if errors.Is(last, code) {
			return alsoIs{err, code}
		}
	}
	return err
}

type alsoIs struct {
	error
	code frame.Code
}

func (e alsoIs) Unwrap() []error { return []error{e.error, e.code} }

// List writes "consumer 2" or "consumers 0, 3 and 12 more".
func List(noun string, indexes []int) string {
	const most = 8
	if len(indexes) == 0 {
		return ""
	}
	if len(indexes) > 1 {
		noun += "s"
	}
	var shown []string
	for _, i := range indexes[:min(len(indexes), most)] {
		shown = append(shown, strconv.Itoa(i))
	}
	s := noun + " " + strings.Join(shown, ", ")
	if len(indexes) > most {
		s += fmt.Sprintf(" and %d more", len(indexes)-most)
	}
	return s
}
