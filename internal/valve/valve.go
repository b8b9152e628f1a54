// Package valve merges the watermarks and idleness of several inputs into one
// stream, as Flink's StatusWatermarkValve does.
//
// Emitted watermarks strictly increase. A step takes O(log inputs) time and
// does not allocate. A Valve is not safe for concurrent use.
package valve

import "math"

// Output is what one step emits. The watermark comes before the change of status.
type Output struct {
	Watermark int64 // the new merged watermark if Advanced, otherwise 0
	Advanced  bool
	Idle      bool // the last active input went idle
	Active    bool // an input became active when all were idle
}

// Valve tracks inputs numbered from 0. Any other index is the caller's bug,
// and panics.
type Valve struct {
	inputs  []inputState
	marks   tournament // of the aligned inputs; the others hold math.MaxInt64
	active  int        // inputs that are not idle
	aligned int        // inputs that are aligned
	highest int64      // the largest mark of any input
	emitted int64      // the latest merged watermark
}

type inputState struct {
	mark int64
	idle bool
	// An aligned input holds the merged watermark back. One that returns from
	// idleness behind the merged watermark is not aligned until it catches up.
	aligned bool
}

// New returns a valve whose inputs are all active, with no watermark yet.
func New(inputs int) *Valve {
	v := &Valve{
		inputs:  make([]inputState, inputs),
		marks:   newTournament(inputs, math.MinInt64),
		active:  inputs,
		aligned: inputs,
		highest: math.MinInt64,
		emitted: math.MinInt64,
	}
	for i := range v.inputs {
		v.inputs[i] = inputState{mark: math.MinInt64, aligned: true}
	}
	return v
}

// Watermark records that an input has reached time t. It is ignored if the
// input is idle or has reached t before.
func (v *Valve) Watermark(input int, t int64) Output {
	in := &v.inputs[input]
	if in.idle || t <= in.mark {
		return Output{}
	}
	in.mark = t
	v.highest = max(v.highest, t)
	v.realign(input)
	return v.advance()
}

// SetIdle marks an input idle, so that it stops holding the others back, or
// active again. Repeating an input's status does nothing, and becoming active
// never emits a watermark.
func (v *Valve) SetIdle(input int, idle bool) Output {
	in := &v.inputs[input]
	if in.idle == idle {
		return Output{}
	}
	in.idle = idle
	v.realign(input)
	if !idle {
		v.active++
		return Output{Active: v.active == 1}
	}
	v.active--

	// As in Flink, only an input that stood at the merged watermark moves it.
	var out Output
	if in.mark == v.emitted {
		if v.active > 0 {
			out = v.advance()
		} else {
			out = v.offer(v.highest)
		}
	}
	out.Idle = v.active == 0
	return out
}

// realign brings the tournament up to date with an input's mark and status.
func (v *Valve) realign(input int) {
	in := &v.inputs[input]
	if in.aligned {
		v.aligned--
	}
	in.aligned = !in.idle && in.mark >= v.emitted
	mark := int64(math.MaxInt64)
	if in.aligned {
		v.aligned++
		mark = in.mark
	}
	v.marks.set(input, mark)
}

func (v *Valve) advance() Output {
	if v.aligned == 0 {
		return Output{}
	}
	return v.offer(v.marks.lowest())
}

func (v *Valve) offer(t int64) Output {
	if t <= v.emitted {
		return Output{}
	}
	v.emitted = t
	return Output{Watermark: t, Advanced: true}
}
