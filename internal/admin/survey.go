package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled-dev/shuffled/internal/stream"
)

const maxFetches = 64 // at once

// Survey asks any number of daemons for their status.
type Survey struct {
	// Addrs holds admin addresses. A host name stands for all its addresses.
	Addrs []string
	Token string
	// Exchange, if set, is the only name to report on.
	Exchange string

	lookupHost func(ctx context.Context, host string) ([]string, error) // replaced by tests
}

// answer is one daemon's report, or why there is none.
type answer struct {
	addr   string
	name   string // the entry of Addrs that it comes from
	report *Report
	body   []byte
	err    error
}

// Take returns one report for the daemons that answered, and its JSON. The error names
// those that did not; if none did, there is no report.
func (s Survey) Take(ctx context.Context) (*Report, []byte, error) {
	for _, addr := range s.Addrs {
		if _, _, err := stream.SplitAddr(addr); err != nil {
			return nil, nil, err
		}
	}
	answers := distinct(s.ask(ctx))
	var errs []error
	for _, a := range answers {
		if a.err != nil {
			errs = append(errs, a.err)
		}
	}
	switch {
	case len(answers) == 0:
		return nil, nil, errors.New("--admin is empty: give a daemon's admin address")
	case len(errs) == len(answers):
		return nil, nil, errors.Join(errs...)
	case len(answers) == 1 && answers[0].report.ID != "":
		return answers[0].report, answers[0].body, nil
	case len(answers) == 1 && s.Exchange == "": // an older daemon, whose rows have no conditions
		return merge(answers, ""), answers[0].body, nil
	}
	r := merge(answers, s.Exchange)
	body, err := json.Marshal(r)
	if err != nil {
		return nil, nil, fmt.Errorf("the daemons' figures do not add up: %w", err)
	}
	return r, body, errors.Join(errs...)
}

func (s Survey) ask(ctx context.Context) []answer {
	var group errgroup.Group
	group.SetLimit(maxFetches)
	resolved := make([][]answer, len(s.Addrs))
	for i, name := range s.Addrs {
		group.Go(func() error {
			resolved[i] = s.resolve(ctx, name)
			return nil
		})
	}
	_ = group.Wait() // each answer holds its own error
	answers := slices.Concat(resolved...)
	for _, a := range where(answers, func(a *answer) bool { return a.err == nil }) {
		group.Go(func() error {
			a.report, a.body, a.err = fetch(ctx, a.addr, s.Token, s.Exchange)
			return nil
		})
	}
	_ = group.Wait()
	return answers
}

func (s Survey) resolve(ctx context.Context, name string) (answers []answer) {
	host, port, _ := net.SplitHostPort(name)
	if _, err := netip.ParseAddr(host); err == nil || host == "" || strings.HasPrefix(name, "unix:") {
		return []answer{{addr: name, name: name}}
	}
	lookup := s.lookupHost
	if lookup == nil {
		lookup = net.DefaultResolver.LookupHost
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ips, err := lookup(ctx, host)
	if err != nil {
		return []answer{{addr: name, name: name, err: fmt.Errorf("no admin port answers at %s (%w): check --admin", name, err)}}
	}
	slices.SortFunc(ips, compareNaturally)
	for _, ip := range ips {
		answers = append(answers, answer{addr: net.JoinHostPort(ip, port), name: name})
	}
	return answers
}

// distinct counts each daemon once. A name such as localhost has an address in each IP
// family, and a daemon may answer on both, or have nothing to do with one.
func distinct(all []answer) (answers []answer) {
	type family struct {
		name string
		v6   bool
	}
	familyOf := func(a answer) family { return family{a.name, strings.HasPrefix(a.addr, "[")} }
	answered := map[family]bool{}
	for _, a := range all {
		answered[familyOf(a)] = answered[familyOf(a)] || a.err == nil
	}
	for _, a := range all {
		f := familyOf(a)
		unused := !answered[f] && answered[family{f.name, !f.v6}]
		if !unused && !slices.ContainsFunc(answers, a.sameDaemon) {
			answers = append(answers, a)
		}
	}
	return answers
}

func (a answer) sameDaemon(b answer) bool {
	if a.addr == b.addr || a.err != nil || b.err != nil {
		return a.addr == b.addr
	}
	if a.report.ID == "" && b.report.ID == "" { // older daemons, which share a snapshot among requests
		return a.report.Time.Equal(b.report.Time)
	}
	return a.report.ID == b.report.ID
}
