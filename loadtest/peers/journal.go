package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A handover harness starts its server, and sends record i to partition i modulo their number at a steady
// rate. It reads lines of "join MEMBER" and "leave MEMBER", and prints a line for each of those and for
// whatever a member is given:
//
//	KIND NANOSECONDS MEMBER PARTITION SEQUENCE
//
// The kinds are join, leave, assigned, revoked and record. A journal follows those lines, so that every
// contender is checked and timed by the same code.
type journal struct {
	lines      *bufio.Scanner
	now        time.Duration // of the last line
	shares     map[int]int   // the partitions of each member that has not been told to leave
	partitions []partitionLog
	handovers  []time.Duration // from revoked to assigned, since the last reset
}

type partitionLog struct {
	owner     int // or nobody
	revokedAt time.Duration
	records   int
	recordAt  time.Duration
	flowing   bool // its owner has had a record

	// Since the last reset:
	moved bool
	pause time.Duration // the longest time between two records
}

const nobody = -1

func newJournal(r io.Reader, partitions int) *journal {
	return &journal{lines: bufio.NewScanner(r), shares: map[int]int{}, partitions: slices.Repeat([]partitionLog{{owner: nobody}}, partitions)}
}

func (j *journal) reset() {
	j.handovers = nil
	for i := range j.partitions {
		j.partitions[i].moved, j.partitions[i].pause = false, 0
	}
}

// until reads lines until the condition holds.
func (j *journal) until(condition func() bool) error {
	for !condition() {
		if !j.lines.Scan() {
			return errors.Join(errors.New("the harness has ended"), j.lines.Err())
		}
		if err := j.enter(strings.Fields(j.lines.Text())); err != nil {
			return fmt.Errorf("%q: %w", j.lines.Text(), err)
		}
	}
	return nil
}

// pass reads the lines of that much time.
func (j *journal) pass(d time.Duration) error {
	end := j.now + d
	return j.until(func() bool { return j.now >= end })
}

// settled reports whether that many members have even shares, and records reach every partition's owner.
func (j *journal) settled(members int) bool {
	if len(j.shares) != members {
		return false
	}
	shares := slices.Collect(maps.Values(j.shares))
	return slices.Max(shares)-slices.Min(shares) <= 1 && !slices.ContainsFunc(j.partitions, func(p partitionLog) bool {
		_, stays := j.shares[p.owner]
		return !stays || !p.flowing
	})
}

func (j *journal) enter(fields []string) (err error) {
	var numbers [4]int
	if len(fields) != 1+len(numbers) {
		return errors.New("this is no line of a journal")
	}
	for i := range numbers {
		if numbers[i], err = strconv.Atoi(fields[1+i]); err != nil {
			return err
		}
	}
	kind, member, partition, sequence := fields[0], numbers[1], numbers[2], numbers[3]
	if partition < 0 || partition >= len(j.partitions) {
		return errors.New("there is no such partition")
	}
	j.now = time.Duration(numbers[0])
	switch p := &j.partitions[partition]; {
	case kind == "join":
		j.shares[member] = 0
	case kind == "leave":
		delete(j.shares, member)
	case kind == "assigned" && p.owner == nobody:
		p.owner, p.moved, j.handovers = member, true, append(j.handovers, j.now-p.revokedAt)
		j.addShare(member, 1)
	case kind == "assigned" || p.owner != member:
		return fmt.Errorf("the partition's owner is %d", p.owner)
	case kind == "revoked":
		p.owner, p.flowing, p.revokedAt = nobody, false, j.now
		j.addShare(member, -1)
	case sequence != p.records*len(j.partitions)+partition:
		return fmt.Errorf("the partition has had %d records, so one is lost, repeated or out of order", p.records)
	default:
		p.pause, p.recordAt, p.records, p.flowing = max(p.pause, j.now-p.recordAt), j.now, p.records+1, true
	}
	return nil
}

func (j *journal) addShare(member, n int) {
	if _, stays := j.shares[member]; stays {
		j.shares[member] += n
	}
}
