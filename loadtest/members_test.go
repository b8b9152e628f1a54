package main

import (
	"strings"
	"testing"
)

const onlyChurn = "--chaos --kills 0 --cuts 0 --stalls 0 --half-open 0 --member-freezes 0 "

func TestMembersJoinAndLeaveOverEveryTransport(t *testing.T) {
	for _, flags := range []string{
		"--watermarks 100 --barriers 1000",
		"--tls --flips 0 --compression s2 --daemons 2 --one-by-one --zipf 1",
		"--unix --writer --exchanges 2",
		"--sidecar --consumers 2",
		"--partitioner broadcast --consumers 5",
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			r := clean(t, onlyChurn+"--members 3 --joins 8 --member-kills 0 --records 20000 "+flags)
			if i := r.Injected; i.Joins != 8 || i.Leaves != 8 || r.Handovers == 0 || r.Orphaned+r.Redelivered > 0 || r.Records < 20000 {
				t.Errorf("got %+v, with %+v", r.Totals, i)
			}
		})
	}
}

func TestMembersAreKilledAndFrozen(t *testing.T) {
	t.Parallel()
	r := clean(t, "--chaos --members 2 --member-timeout 500ms --joins 3 --member-kills 1 --kills 1 --cuts 5 --stalls 0 --half-open 1 --records 50000 --watermarks 100")
	if i := r.Injected; i.MemberKills != 1 || i.MemberFreezes != 1 || r.Orphaned == 0 || r.Records != 50000 {
		t.Errorf("got %+v, with %+v", r.Totals, i)
	}
}

func TestGroupsHave64PartitionsByDefault(t *testing.T) {
	t.Parallel()
	if r := clean(t, "--members 4 --records 5001 --slow-consumers 1"); len(r.ConsumerRecords) != 64 || r.Records != 5001 {
		t.Errorf("%d records in %d partitions, want 5001 in 64", r.Records, len(r.ConsumerRecords))
	}
}

func TestNonsenseAboutMembersIsRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"--chaos --joins 5":                    "--joins needs --members",
		"--members 2 --member-kills 5":         "--member-kills needs --chaos",
		"--members 2 --chaos --kill-consumers": "--member-kills",
		"--members=-1":                         "--members is -1",
		"--members 2 --consumers 0":            "--consumers is 0",
		"--members 2 --member-timeout 0s":      "--member-timeout is 0s",
		"--members 2 --slow-consumers 3":       "from 0 to 2",
	} {
		if _, err := try(t, flags); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}
