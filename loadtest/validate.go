package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/loadtest/internal/datadir"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
	"github.com/shuffled-dev/shuffled/selector"
)

// needs lists flags that mean nothing without another.
var needs = []struct{ flags, other string }{
	{"key default-key delimiter no-header no-quotes quotes skip-lines raw max-record", "replay"},
	{"kills cuts stalls half-open flips kill-consumers", "chaos"},
	{"member-timeout joins member-kills member-freezes", "members"},
	{"joins member-kills member-freezes", "chaos"},
	{"consumer-kills", "kill-consumers"},
	{"slow-pause", "slow-consumers"},
	{"freeze-after", "freeze"},
	{"token-file tls-ca", "addr"},
	{"readers cold data-dir", "store"},
}

// conflicts lists flags that another rules out.
var conflicts = []struct{ flag, others, why string }{
	{"records", "duration", "each says when to stop"},
	{"members", "relay", "the relay has no groups"},
	{"members", "kill-consumers", "a group has --member-kills"},
	{"writer", "one-by-one", "each says which calls to make"},
	{"delay", "addr unix sidecar relay vs-relay", "its proxy stands before the tool's own daemons, on TCP"},
	{"replay", "size zipf", "the file decides keys and sizes"},
	{"addr", "daemons unix sidecar memory loops buffer-timeout chaos cold data-dir", "that needs daemons which the tool starts itself"},
	{"store", "watermarks barriers members freeze idle buffer-timeout relay vs-relay", "its records wait on the disk, and are read when all are there"},
	{"unix", "tls", "a daemon uses TLS only over TCP"},
	{"sidecar", "unix relay vs-relay", "it puts the producers on a Unix socket, and the consumers on TCP"},
	{"idle", "records rate watermarks barriers replay slow-consumers freeze chaos relay vs-relay", "an idle run sends nothing"},
	{"vs-relay", "rate chaos", "the ratio compares undisturbed runs at full speed"},
	{"relay", "vs-relay addr rate chaos watermarks barriers slow-consumers freeze tls compression checksum verify-all " +
		"daemons memory loops buffer-timeout buffer timeout", "the relay only passes bytes on, at full speed"},
}

// parse returns the options that args and the environment give, checked and with their
// defaults filled in. If only the checks fail, it returns the options as well.
func parse(args []string) (*options, error) {
	o := &options{given: map[string]bool{}}
	ctx, err := newParser(o).Parse(args)
	if err != nil {
		return nil, err
	}
	o.flags = ctx.Flags()
	for _, f := range o.flags {
		named := slices.ContainsFunc(ctx.Path, func(p *kong.Path) bool { return p.Flag == f }) ||
			slices.ContainsFunc(f.Envs, func(name string) bool { return os.Getenv(name) != "" })
		// --rate 0 and SHUFFLED_TLS=false ask for nothing. The zero key type is string.
		o.given[f.Name] = named && (!f.Target.IsZero() || f.Name == "key-type")
	}
	if o.Members > 0 && !o.given["consumers"] && o.Consumers != 0 {
		o.Consumers = defaultPartitions
	}
	if err := cmp.Or(o.checkCombinations(), o.checkRanges()); err != nil {
		return o, err
	}
	if !o.given["key-type"] && o.Replay == "" {
		o.KeyType = selector.Int64
	}
	o.TLS = o.TLS || o.TLSCA != ""
	if o.Chaos {
		o.VerifyAll, o.Timeout = true, cmp.Or(o.Timeout, time.Second)
	}
	if !o.TLS && !o.Checksum {
		o.Flips = 0
	}
	if !o.KillConsumers {
		o.ConsumerKills = 0
	}
	if o.Members == 0 {
		o.Joins, o.MemberKills, o.MemberFreezes = 0, 0, 0
	}
	return o, o.routing().Validate()
}

// objection says why a flag has no place among those given, if it has none.
func (o *options) objection(flag string) error {
	for _, n := range needs {
		if !o.given[n.other] && slices.Contains(strings.Fields(n.flags), flag) {
			return fmt.Errorf("--%s needs --%s", flag, n.other)
		}
	}
	for _, c := range conflicts {
		if o.given[c.flag] && slices.Contains(strings.Fields(c.others), flag) {
			return fmt.Errorf("--%s cannot go with --%s: %s", c.flag, flag, c.why)
		}
	}
	return nil
}

// settings lists the flags that bear on the run, with their values.
func (o *options) settings() (lines []report.Line) {
	for _, f := range o.flags {
		if (!f.Target.IsZero() || f.Name == "partitioner" || f.Name == "key-type") && o.objection(f.Name) == nil {
			lines = append(lines, report.Line{Name: "--" + f.Name, Value: fmt.Sprint(f.Target.Interface())})
		}
	}
	return lines
}

func (o *options) checkCombinations() error {
	for _, f := range o.flags {
		if err := o.objection(f.Name); err != nil && o.given[f.Name] {
			return err
		}
	}
	if _, err := os.Stat(filepath.Dir(o.Report)); err != nil {
		return fmt.Errorf("--report needs a directory that exists: %w", err)
	}
	switch keyed := o.Partitioner == selector.Hash || o.Partitioner == selector.Custom; {
	case o.given["flips"] && !o.TLS && !o.Checksum:
		return errors.New("--flips needs --checksum or --tls: nothing else detects a flipped bit")
	case o.Cold && !datadir.CanEvict:
		return errors.New("--cold needs Linux")
	case o.Replay != "" && o.Key == "" && keyed:
		return fmt.Errorf("--replay with the %v partitioner needs --key: give one, or use --partitioner rebalance", o.Partitioner)
	}
	return nil
}

func (o *options) checkRanges() error {
	const day, maxFaults = 24 * time.Hour, 1_000_000
	return cmp.Or(
		within("producers", o.Producers, 1, selector.MaxKeyGroups),
		within("consumers", o.Consumers, 1, selector.MaxKeyGroups),
		within("exchanges", o.Exchanges, 1, 1<<workload.TagBits/max(o.Producers, 1)),
		within("members", o.Members, 0, 1024),
		within("member-timeout", o.MemberTimeout, rules.MinMemberTimeout, rules.MaxTimeout),
		within("joins", o.Joins, 0, maxFaults),
		within("member-kills", o.MemberKills, 0, maxFaults),
		within("member-freezes", o.MemberFreezes, 0, maxFaults),
		within("readers", o.Readers, 1, selector.MaxKeyGroups),
		within("daemons", o.Daemons, 1, 64),
		within("duration", o.Duration, time.Millisecond, day),
		within("records", o.Records, 0, 1e13),
		within("rate", o.Rate, 0, 1e9),
		within("watermarks", o.Watermarks, 0, 1e13),
		within("barriers", o.Barriers, 0, 1e13),
		within("zipf", o.Zipf, 0, 10),
		within("slow-consumers", o.SlowConsumers, 0, cmp.Or(o.Members, o.Consumers)),
		within("slow-pause", o.SlowPause, time.Microsecond, time.Minute),
		within("freeze", o.Freeze, 0, day),
		within("freeze-after", o.FreezeAfter, 0, o.sendingTime(day)),
		within("loops", o.Loops, 0, 1024),
		within("buffer", o.Buffer, 0, 1<<30),
		within("buffer-timeout", o.BufferTimeout, 0, time.Minute),
		within("timeout", o.Timeout, 0, time.Hour),
		within("delay", *cmp.Or(o.Delay, new(time.Duration)), 0, time.Second),
		within("patience", o.Patience, time.Millisecond, day),
		within("kills", o.Kills, 0, maxFaults),
		within("cuts", o.Cuts, 0, maxFaults),
		within("stalls", o.Stalls, 0, maxFaults),
		within("half-open", o.HalfOpen, 0, maxFaults),
		within("flips", o.Flips, 0, maxFaults),
		within("consumer-kills", o.ConsumerKills, 0, maxFaults),
	)
}

// sendingTime returns how long producers send, or unknown under --records.
func (o *options) sendingTime(unknown time.Duration) time.Duration {
	if o.Records > 0 {
		return unknown
	}
	return o.Duration
}

func within[T cmp.Ordered](flag string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("--%s is %v; it must be from %v to %v", flag, value, least, most)
}
