package client

import (
	"unsafe"

	"github.com/shuffled-dev/shuffled/internal/session"
)

// Record is a key and a value. In one from a consumer they are views of its buffer, valid
// until the application asks for more: copy what you keep. With [ConsumerConfig.ReadOnly] they
// must not be changed, and Close ends them too.
type Record struct {
	Key, Value []byte
	// Producer is the sender's index. SendBatch ignores it.
	Producer int
	// Redelivered says that an earlier consumer of this index may have seen the record.
	// SendBatch ignores it.
	Redelivered bool
	// Partition is the one that the record belongs to, for a member of a group and in a stored
	// exchange. Otherwise it is 0. SendBatch ignores it.
	Partition int
}

// inner views records as the session's. The conversion compiles only while the two types
// have the same fields.
func inner(records []Record) []session.Record {
	return unsafe.Slice((*session.Record)(unsafe.SliceData(records)), len(records))
}

// outer is the inverse of inner.
func outer(records []session.Record) []Record {
	return unsafe.Slice((*Record)(unsafe.SliceData(records)), len(records))
}
