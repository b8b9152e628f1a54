package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/shuffled-dev/shuffled/selector"
)

// keys is the number of distinct keys. Each producer goes through them in turn.
const keys = 32

// record is one line of a job's input. Its key is the line's first field.
type record struct {
	job              string
	producer, number int
}

func (r record) key() string { return strconv.Itoa(r.number % keys) }

func (r record) String() string {
	return r.key() + " " + r.job + " " + strconv.Itoa(r.producer) + " " + strconv.Itoa(r.number)
}

// consumer is the index that must get r, out of that many.
func (r record) consumer(consumers int) int {
	s := selector.New(selector.Config{Producers: 1, Consumers: consumers, KeyGroups: selector.MaxKeyGroups}, 0, 0)
	return s.Select(0, []byte(r.key()))
}

func parseRecord(line string) (record, error) {
	var r record
	if fields := strings.Fields(line); len(fields) == 4 {
		r.job = fields[1]
		r.producer, _ = strconv.Atoi(fields[2]) // the comparison below finds any error
		r.number, _ = strconv.Atoi(fields[3])
	}
	if r.String() != line {
		return r, fmt.Errorf("%.80q is not a line that any job sent", line)
	}
	return r, nil
}
