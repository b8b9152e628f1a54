package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
)

func TestAnInterruptedMemberHandsItsPartitionsOver(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	r, w := openPipe(t)
	send := d.client("send -c 8", withStdin(r))
	first, second := d.client("recv --group --label first"), d.client("recv --group --label second")
	var sent []string
	feed := func() {
		sent = append(sent, fmt.Sprint("line-", len(sent)))
		_, err := fmt.Fprintln(w, sent[len(sent)-1])
		mustDo(t, err)
	}
	first.until("both members have printed", func() bool {
		feed()
		return first.stdout.String() != "" && second.stdout.String() != ""
	})
	first.signal(syscall.SIGTERM)
	for range 1000 {
		feed()
	}
	first.exits(143, "interrupted by SIGTERM")
	w.Close()
	send.exits(0)
	second.exits(0)

	got := strings.Fields(first.stdout.String() + second.stdout.String())
	slices.Sort(got)
	if slices.Sort(sent); !slices.Equal(got, sent) {
		t.Errorf("%d lines were sent, and %d printed", len(sent), len(got))
	}
	if notes := second.stderr.String(); strings.Contains(notes, "earlier consumer") || strings.Contains(notes, "no handover") {
		t.Errorf("the handover was not clean: %s", notes)
	}
}

func TestAKilledMembersPartitionsMoveAndStatusShowsIt(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "--admin 127.0.0.1:0")
	r, w := openPipe(t)
	send, first := d.client("send -c 4 --run 1", withStdin(r)), d.client("recv --group --run 1 --member-timeout 300ms")
	_, err := w.WriteString("a\n")
	mustDo(t, err)
	first.awaitStdout("a\n")
	first.signal(syscall.SIGKILL)
	second := d.client("recv --group --run 1 --label second")
	second.awaitStderr("with no handover")

	var report struct {
		Exchanges []struct {
			Group struct {
				Coordinator bool
				Members     []struct {
					Label      string
					Partitions []int
				}
			}
		}
	}
	mustDo(t, json.Unmarshal([]byte(launch(t, "status --json --admin "+d.Admin).exits(0).stdout.String()), &report))
	if got, want := fmt.Sprint(report.Exchanges), "[{{true [{second [0 1 2 3]}]}}]"; got != want {
		t.Errorf("status has %s, want %s", got, want)
	}
	_, err = w.WriteString("b\n")
	mustDo(t, err)
	w.Close()
	send.exits(0)
	second.exits(0).awaitStdout("b\n")
	if notes := second.stderr.String(); strings.Contains(notes, "--fresh") {
		t.Errorf("a member is told of a flag that it cannot have: %s", notes)
	}
}

func TestRecvSaysWhenItDropsAnotherMembersState(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	d.client("send -c 2", withOpenText(t, "a\n"))
	member, err := client.NewConsumer(client.ConsumerConfig{Addrs: d.Listen, Exchange: "x", Group: true, OnEvent: func(e client.Event) error {
		if e.Kind == client.EventRevoked {
			return e.HandOver([]byte("counts"))
		}
		return nil
	}})
	mustDo(t, err)
	defer member.Close()
	ctx, stop := context.WithTimeout(t.Context(), testPatience)
	defer stop()
	_, err = member.Next(ctx)
	mustDo(t, err)
	recv := d.client("recv --group")
	read := inBackground(func() error { _, err := member.Next(ctx); return err })
	recv.awaitStderr("dropping the state that another member handed over")
	stop()
	<-read
}

func TestTheExampleOfGroupsPrintsEveryLineOnce(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "--admin off")
	setUp := "set +e; seq 1000 > clicks.txt; export SHUFFLED_ADDR=" + d.Listen[0] + "\n" // a member that comes too late exits 3
	script := setUp + example(t, "docs/groups.md", "# Groups and checkpoints") + "wait; sort -n a.txt b.txt | cmp - clicks.txt"
	runShell(t, t.TempDir(), script)
}

func TestRecvRefusesFlagsThatDoNotFitAGroup(t *testing.T) {
	t.Parallel()
	for args, words := range map[string]string{
		"":                               "--index I, or --group",
		"--group -i 0":                   "--index I, or --group",
		"--group --fresh":                "cannot be fresh",
		"-i 0 --coordinator 127.0.0.1:1": "set Group (--group)",
		"--group --member-timeout 1ms":   "member timeout is 1ms",
		"--group --addr unix:/nonexistent/a,unix:/nonexistent/b": "--coordinator",
	} {
		launch(t, strings.TrimSpace("recv -e x "+args)).exits(2, words)
	}
}
