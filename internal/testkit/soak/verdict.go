package main

import (
	"fmt"
	"slices"
	"strings"
)

// exitFinished is recv's exit code when its run has already finished.
const exitFinished = 3

// outcome is the kind of a job's result. It begins with "ok" or "BROKEN".
type outcome string

const (
	succeeded        outcome = "ok: succeeded"
	succeededLate    outcome = "ok: succeeded, and a replacement came too late to be needed"
	failedAsPlanned  outcome = "ok: failed on purpose"
	failedAndWaited  outcome = "ok: failed on purpose, and a kill left a client waiting for the next run"
	refusedAndTold   outcome = "ok: taken for the abandoned run before it, and told how to get a fresh one"
	twoFaultsAtEnd   outcome = "ok: failed beyond the guarantees, with a consumer and a daemon killed at the end of input"
	faultsOverran    outcome = "ok: failed beyond the guarantees, since a busy machine stretched its faults to the grace"
	recvFalseSuccess outcome = "BROKEN: recv exited 0 short of data"
	sendFalseSuccess outcome = "BROKEN: send exited 0 with records unconsumed"
	foreignRecord    outcome = "BROKEN: recv printed another job's record"
	wrongRecord      outcome = "BROKEN: a record was damaged, misrouted, repeated or out of order"
	falseFailure     outcome = "BROKEN: a client failed though the guarantees cover the faults"
	hung             outcome = "BROKEN: a client never exited"
	crashed          outcome = "BROKEN: a process crashed"
)

type verdict struct {
	outcome outcome
	detail  string
}

func verdictf(o outcome, format string, args ...any) verdict {
	return verdict{o, fmt.Sprintf(format, args...)}
}

func (v verdict) broken() bool { return strings.HasPrefix(string(v.outcome), "BROKEN") }

// unsettled reports whether the job may have left a run that has neither finished nor failed.
// Without run ids, a job that starts within the grace is rightly taken for more of that run.
func (v verdict) unsettled() bool {
	return slices.Contains([]outcome{failedAndWaited, refusedAndTold, twoFaultsAtEnd, faultsOverran}, v.outcome)
}

// exit is what one client process did.
type exit struct {
	code   int
	gaveUp bool // see client
	lines  []string
	stderr string
}

// evidence is all that is known of a job once it is over.
type evidence struct {
	plan
	name         string
	runIDs       bool
	sends, recvs [][]exit // by index, then in the order of their start
	crashed      []int    // daemons that exited by themselves

	injected, lateKills []faultKind // see job
	overran             bool        // the faults lasted for most of the grace
	afterAbandoned      bool        // the job before was abandoned
}

// judge looks first for a false success, which no fault excuses.
func (e evidence) judge() verdict {
	printed := map[record]bool{}
	for index := range e.recvs {
		if v := e.judgeOutput(index, printed); v.broken() {
			return v
		}
	}
	for index, exits := range e.sends {
		if len(exits) == 0 || exits[0].code != 0 {
			continue
		}
		if e.ending != finishes && index == e.victim {
			return verdictf(sendFalseSuccess, "send %d, whose input never ended", index)
		}
		if n := e.missing(printed, func(r record) bool { return r.producer == index }); n > 0 {
			return verdictf(sendFalseSuccess, "send %d, with %d of its %d", index, n, e.producers[index].records)
		}
	}
	switch {
	case len(e.crashed) > 0:
		return verdictf(crashed, "daemons %v", e.crashed)
	case e.anyClientSaid("\ngoroutine "):
		return verdictf(crashed, "a client")
	}
	return e.excuse(e.judgeExits())
}

// judgeOutput checks what the holders of one consumer index printed, and adds it to printed.
func (e evidence) judgeOutput(index int, printed map[record]bool) verdict {
	for _, x := range e.recvs[index] {
		next := make([]int, len(e.producers)) // a replacement may repeat its predecessor, but not itself
		for _, line := range x.lines {
			r, err := parseRecord(line)
			switch {
			case err != nil:
				return verdictf(wrongRecord, "recv %d: %v", index, err)
			case r.job != e.name:
				return verdictf(foreignRecord, "recv %d printed %q and exited with %d", index, line, x.code)
			case r.producer < 0 || r.producer >= len(next) || r.number < next[r.producer] ||
				r.number >= e.producers[r.producer].records || r.consumer(len(e.consumers)) != index:
				return verdictf(wrongRecord, "recv %d printed %q", index, line)
			}
			next[r.producer], printed[r] = r.number+1, true
		}
		if e.ending != finishes && (x.code == 0 || x.code == exitFinished) {
			return verdictf(recvFalseSuccess, "recv %d exited with %d, though the input of send %d never ended", index, x.code, e.victim)
		}
		if x.code != 0 {
			continue
		}
		if n := e.missing(printed, func(r record) bool { return r.consumer(len(e.consumers)) == index }); n > 0 {
			return verdictf(recvFalseSuccess, "recv %d, without %d records", index, n)
		}
	}
	return verdict{}
}

// missing counts the job's records that match and were not printed.
func (e evidence) missing(printed map[record]bool, match func(record) bool) (n int) {
	for producer, p := range e.producers {
		for number := range p.records {
			if r := (record{e.name, producer, number}); !printed[r] && match(r) {
				n++
			}
		}
	}
	return n
}

// judgeExits checks that each client ended as it would have without faults. The data has
// been checked, so where every producer succeeded, every record was printed.
func (e evidence) judgeExits() verdict {
	v := verdict{outcome: succeeded}
	if e.ending != finishes {
		v.outcome = failedAsPlanned
	}
	var waiting verdict // a hang is reported only if no failure explains it
	for i, exits := range slices.Concat(e.sends, e.recvs) {
		if len(exits) == 0 {
			continue
		}
		who, last := fmt.Sprint("send ", i), exits[len(exits)-1]
		if i >= len(e.sends) {
			who = fmt.Sprint("recv ", i-len(e.sends))
		}
		late := len(exits) > 1 && len(last.lines) == 0 && (last.gaveUp && !e.runIDs || last.code == exitFinished)
		switch {
		case e.ending == finishes && late:
			v.outcome = succeededLate
		case last.gaveUp:
			waiting = verdictf(hung, "%s: %s", who, lastLine(last.stderr))
		case e.ending == finishes && last.code != 0:
			return verdictf(falseFailure, "%s: %s", who, lastLine(last.stderr))
		}
	}
	if waiting.broken() {
		return waiting
	}
	return v
}

// excuse passes a failure or a hang that is within the limits in docs/guarantees.md.
func (e evidence) excuse(v verdict) verdict {
	switch {
	case !v.broken():
	case e.ending != finishes && (slices.Contains(e.injected, killDaemon) || slices.Contains(e.injected, killConsumer)):
		v.outcome = failedAndWaited
	case slices.Contains(e.lateKills, killDaemon) && slices.Contains(e.lateKills, killConsumer):
		v.outcome = twoFaultsAtEnd
	case e.afterAbandoned && !e.runIDs && (e.anyClientSaid("--run") || e.anyClientSaid("--fresh")):
		v.outcome = refusedAndTold
	case e.overran:
		v.outcome = faultsOverran
	}
	return v
}

func (e evidence) anyClientSaid(text string) bool {
	all := slices.Concat(slices.Concat(e.sends, e.recvs)...)
	return slices.ContainsFunc(all, func(x exit) bool { return strings.Contains(x.stderr, text) })
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
