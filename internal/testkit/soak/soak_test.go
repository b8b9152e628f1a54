package main

import (
	"slices"
	"testing"
	"time"
)

// cleanJob is the evidence of two producers and one consumer that did all that they should.
func cleanJob() evidence {
	e := evidence{name: "job", sends: [][]exit{{{}}, {{}}}, recvs: [][]exit{{{}}}}
	e.plan = plan{ending: finishes, producers: []producerPlan{{records: 3}, {records: 2}}, consumers: make([]time.Duration, 1)}
	for producer, p := range e.producers {
		for number := range p.records {
			e.recvs[0][0].lines = append(e.recvs[0][0].lines, record{e.name, producer, number}.String())
		}
	}
	return e
}

func TestVerdicts(t *testing.T) {
	type change = func(e *evidence, recv *exit)
	replacedBy := func(x exit) change {
		return func(e *evidence, recv *exit) { recv.code = -1; e.recvs[0] = append(e.recvs[0], x) }
	}
	printsAlso := func(line string) change {
		return func(_ *evidence, recv *exit) { recv.lines = append(recv.lines, line) }
	}
	var (
		short     = func(_ *evidence, recv *exit) { recv.lines = recv.lines[1:] }
		recvFails = func(_ *evidence, recv *exit) { recv.code, recv.stderr = 1, "give --run" }
		recvHangs = func(_ *evidence, recv *exit) { recv.code, recv.gaveUp = -1, true }
		sendFails = func(e *evidence, _ *exit) { e.sends[0][0].code = 1 }
		doomed    = func(e *evidence, _ *exit) { e.ending = badLine }
		withIDs   = func(e *evidence, _ *exit) { e.runIDs = true }
		oneKill   = func(e *evidence, _ *exit) { e.injected, e.lateKills = []faultKind{killDaemon}, []faultKind{killDaemon} }
		twoKills  = func(e *evidence, _ *exit) { e.lateKills = []faultKind{killDaemon, killConsumer} }
		follows   = func(e *evidence, _ *exit) { e.afterAbandoned = true }
		waits     = replacedBy(exit{code: -1, gaveUp: true})
	)
	for name, c := range map[string]struct {
		want    outcome
		changes []change
	}{
		"clean":                       {succeeded, nil},
		"a record missing":            {recvFalseSuccess, []change{short}},
		"no fault excuses that":       {recvFalseSuccess, []change{short, twoKills}},
		"only send succeeds":          {sendFalseSuccess, []change{short, recvFails}},
		"another job's record":        {foreignRecord, []change{printsAlso(record{"old", 0, 0}.String())}},
		"a repeat":                    {wrongRecord, []change{printsAlso(record{"job", 1, 1}.String())}},
		"damage":                      {wrongRecord, []change{printsAlso("1 job 1")}},
		"a replacement repeats":       {succeeded, []change{replacedBy(exit{lines: slices.Clone(cleanJob().recvs[0][0].lines)})}},
		"a late replacement waits":    {succeededLate, []change{waits}},
		"it waits despite its id":     {hung, []change{waits, withIDs}},
		"it is told":                  {succeededLate, []change{replacedBy(exit{code: exitFinished}), withIDs}},
		"it is told, but is needed":   {falseFailure, []change{short, sendFails, replacedBy(exit{code: exitFinished})}},
		"it is told of a failed run":  {recvFalseSuccess, []change{doomed, sendFails, replacedBy(exit{code: exitFinished})}},
		"a first consumer is told":    {falseFailure, []change{func(_ *evidence, recv *exit) { recv.code = exitFinished }}},
		"it waits and is needed":      {falseFailure, []change{short, sendFails, waits}},
		"a failure after one kill":    {falseFailure, []change{recvFails, oneKill}},
		"a failure after two":         {twoFaultsAtEnd, []change{recvFails, twoKills}},
		"after an abandoned run":      {refusedAndTold, []change{recvFails, follows}},
		"the same, with no advice":    {falseFailure, []change{sendFails, follows}},
		"the same, with ids":          {falseFailure, []change{recvFails, follows, withIDs}},
		"a planned failure":           {failedAsPlanned, []change{doomed, sendFails, recvFails}},
		"recv does not notice it":     {recvFalseSuccess, []change{doomed, sendFails}},
		"send does not notice it":     {sendFalseSuccess, []change{doomed, recvFails}},
		"recv never hears of it":      {hung, []change{doomed, sendFails, recvHangs}},
		"a killed daemon forgot it":   {failedAndWaited, []change{doomed, sendFails, recvHangs, oneKill}},
		"a daemon exits by itself":    {crashed, []change{func(e *evidence, _ *exit) { e.crashed = []int{0} }}},
		"faults as long as the grace": {faultsOverran, []change{recvFails, func(e *evidence, _ *exit) { e.overran = true }}},
	} {
		e := cleanJob()
		for _, apply := range c.changes {
			apply(&e, &e.recvs[0][0])
		}
		if got := e.judge(); got.outcome != c.want {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}
