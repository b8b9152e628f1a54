package frame

import (
	"fmt"

	"github.com/shuffled-dev/shuffled/internal/fields"
)

// Code is the stable reason that a connection ended. A Code is an error, so that
// errors.Is(err, CodeConflict) matches any [Error] that carries it.
type Code uint16

// The codes.
const (
	CodeFinished        Code = iota + 1 // no fault: the work is complete
	CodeLeaving                         // the peer is shutting down
	CodeCorrupt                         // a checksum failed
	CodeMalformed                       // a frame broke the protocol
	CodeTooLarge                        // a frame or a record is over its limit
	CodeOverrun                         // more was sent than credit allowed
	CodeUnsupported                     // a version or a feature is missing
	CodeUnauthorized                    // the token, the certificate or the use of TLS is wrong
	CodeInvalid                         // a declaration, name, index or key makes no sense
	CodeConflict                        // two declarations differ, or two producers claim one index
	CodeFenced                          // another client has taken this one's place
	CodeNoMemory                        // the daemon's budget cannot admit this
	CodeLimit                           // too many connections or exchanges
	CodeTimeout                         // the peer went silent
	CodeProducerLost                    // a producer failed or never came back
	CodeConsumerLost                    // a consumer failed the job or never came back
	CodeAlreadyFinished                 // the run finished before this client came
	CodeCancelled                       // somebody cancelled the run
	CodeWait                            // the daemon cannot yet tell which run the client belongs to
)

// The codes of stored exchanges.
const (
	CodeStored     Code = iota + 25 // the run is a stored one, and the client did not ask for that
	CodeDiskFull                    // the daemon's disk, or its share of it, is full
	CodeDiskFailed                  // the daemon could not use its disk
	CodeMissing                     // stored data is not there
	CodeDamaged                     // stored data fails its checks
)

var codeNames = [...]string{
	"unknown error", "finished", "leaving", "corrupt frame", "malformed frame", "too large", "credit overrun",
	"unsupported", "unauthorized", "invalid", "conflict", "fenced", "not enough memory", "limit reached",
	"timed out", "producer lost", "consumer lost", "already finished", "cancelled", "not admitted yet",
	CodeStored: "stored", "disk full", "disk failure", "missing data", "damaged data",
}

func (c Code) Error() string {
	if int(c) >= len(codeNames) || codeNames[c] == "" {
		return fmt.Sprintf("error %d", uint16(c))
	}
	return codeNames[c]
}

// Error is the payload of a Close frame.
type Error struct {
	Code    Code
	Retry   bool // whether connecting again can help
	Message string
}

// Errorf returns an error that connecting again will not cure.
func Errorf(c Code, format string, args ...any) *Error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
}

// Retryf returns an error after which the client should connect again.
func Retryf(c Code, format string, args ...any) *Error {
	return &Error{Code: c, Retry: true, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Code.Error() + ": " + e.Message }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

// Is has two codes of stored exchanges also match the wider one that a program would test for.
func (e *Error) Is(target error) bool {
	return e.Code == CodeStored && target == CodeConflict || e.Code == CodeMissing && target == CodeDamaged
}

// Append implements [Message]. A long message is cut short.
func (e *Error) Append(dst []byte) []byte {
	dst = append(fields.AppendU16(dst, int(e.Code)), fields.Bit(e.Retry, 1))
	return fields.AppendMessage(dst, e.Message)
}

// ParseError reads a Close frame, and returns a CodeMalformed error if it cannot.
// The message is a peer's text on its way to logs and terminals, so control
// characters become spaces.
func ParseError(payload []byte) *Error {
	r := read(payload)
	e := &Error{Code: Code(r.U16()), Retry: r.U8()&1 != 0, Message: r.Message()}
	if r.Short {
		return Errorf(CodeMalformed, "Close frame ends before its last field")
	}
	return e
}
