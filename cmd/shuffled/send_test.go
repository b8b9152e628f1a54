package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestTwoSendsAndFourRecvsShardRealFiles(t *testing.T) {
	t.Parallel()
	files, d := apiFiles(t), launchDaemon(t, "")
	const send = "send --consumers 4 --producers 2 --key field:2 "
	clients := []*process{
		d.client("recv --index 0"), d.client("recv --index 1 --compression s2"),
		d.client("recv --index 2 --compression zstd"), d.client("recv --index 3 --checksum on --buffer 64KiB"),
		d.client(send+"--index 0", withArgs(files[:len(files)/2]...)),
		d.client(send+"--index 1 --compression zstd --checksum on", withArgs(files[len(files)/2:]...)),
	}
	var outputs []string
	for _, c := range clients {
		outputs = append(outputs, c.exits(0).stdout.String())
	}
	checkShards(t, files, outputs[:4])
}

func TestKilledSendFailsRecv(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	recv, send := d.client("recv -i 0"), d.client("send -c 1 --label east --grace 1s --timeout 1s", withOpenText(t, "a\n"))
	recv.awaitStdout("a\n")
	send.signal(syscall.SIGKILL)
	recv.exits(1, `producer 0 ("east")`)
}

func TestInterruptedSendFailsRecv(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	recv, send := d.client("recv -i 0"), d.client("send -c 1", withOpenText(t, "a\n"))
	recv.awaitStdout("a\n")
	send.signal(syscall.SIGINT).exits(130, "interrupted by SIGINT")
	recv.exits(1, "producer 0", "interrupted by SIGINT")
}

func TestBadInputFailsRecvAfterTheLinesBeforeIt(t *testing.T) {
	t.Parallel()
	for _, n := range []int{0, 5000} {
		d, good := launchDaemon(t, ""), strings.Repeat("a b\n", n)
		where := fmt.Sprintf("standard input, line %d: no field 2", n+1)
		recv := d.client("recv -i 0")
		d.client("send -c 1 -k field:2", withText(good+"bad\nc d\n")).exits(1, where)
		recv.exits(1, "producer 0", where).printed(good)
	}
}

func TestBadInputDoesNotWaitForAbsentConsumers(t *testing.T) {
	t.Parallel()
	launchDaemon(t, "").client("send -c 1 -k field:2 --grace 1s", withText("a b\nbad\n")).exits(1, "have not confirmed", "line 2")
}

func TestSendOnIdleInputConnectsAndNoticesFailure(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	idle := d.client("send -c 1 -p 2 -i 0 -k field:2 --skip-lines 1", withOpenText(t, ""))
	d.awaitStderr("exchange declared")
	d.client("send -c 1 -p 2 -i 1 -k field:2", withText("bad\n")).exits(1)
	idle.exits(1, "producer 1", "no field 2")
}

func TestClientsSayWhomTheyWaitFor(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	send, recv := d.client("send -c 3 -p 2", withOpenText(t, "a\n")), d.client("recv -i 0")
	send.awaitStderr("waiting for consumers 1, 2\n")
	recv.awaitStderr("waiting for producer 1\n")
	send.signal(syscall.SIGTERM).exits(143)
	recv.exits(1, "interrupted by SIGTERM")
}

func TestCSVHeaderReachesRecvAndMustAgree(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	const send = "send -c 2 -p 2 -k csv:id --partitioner global "
	rows, none := d.client("recv -i 0"), d.client("recv -i 1 --header")
	first := d.client(send+"-i 0", withText("ID,Name\n1,a\n"))
	rows.awaitStdout("1,a\n")
	d.client(send+"-i 1", withText("Name,ID\nb,2\n")).exits(1, `header "ID,Name"`, `header "Name,ID"`)
	d.client(send+"-i 1", withText("ID,Name\n2,b\n")).exits(0)
	first.exits(0)
	rows.exits(0).printed("1,a\n2,b\n")
	none.exits(0).printed("ID,Name\n")
}

func TestProducersMaySpellTheHeaderDifferentlyOrBeEmpty(t *testing.T) {
	t.Parallel()
	const send = "send -c 1 -p 4 -k csv:id "
	a, b := launchDaemon(t, ""), launchDaemon(t, "")
	recv := a.client("recv -i 0 --header --addr " + b.Listen[0])
	a.client(send+"-i 0", withText("")).exits(0)
	b.client(send+"-i 1", withText("ID,Größe\n1,a\n")).exits(0)
	b.client(send+"-i 2", withText("größe,id\nx,9\n")).exits(1, `"ID,Größe"`, `"größe,id"`)
	b.client(send+"-i 2", withText("\ufeff\"id\", GRÖSSE \r\n2,b\r\n")).exits(0)
	a.client(send+"-i 3", withText("id,größe\n3,c\n")).exits(0)
	recv.exits(0).printed("ID,Größe\n1,a\n2,b\n3,c\n")
}

func TestNoHeaderIsPrintedWhenEveryProducerIsEmpty(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	recv := d.client("recv -i 0 --header")
	d.client("send -c 1 -p 2 -k csv:id -i 0", withText("")).exits(0)
	d.client("send -c 1 -p 2 -k csv:id -i 1", withText("\n")).exits(0)
	recv.exits(0).printed("")
}

func TestFlagsComeFromTheEnvironment(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "", withEnv("SHUFFLED_MEMORY=48MiB"), withEnv("SHUFFLED_EXIT_WHEN_FINISHED=true"))
	addr, name := withEnv("SHUFFLED_ADDR="+d.Listen[0]), withEnv("SHUFFLED_EXCHANGE=x")
	recv := launch(t, "recv", addr, name, withEnv("SHUFFLED_INDEX=0"), withEnv("SHUFFLED_VERSION=1.2"))
	launch(t, "send --consumers 1", addr, name, withEnv("SHUFFLED_CONSUMERS=9"), withEnv("SHUFFLED_SKIP_LINES=1"), withText("title\na\n")).exits(0)
	recv.exits(0).printed("a\n")
	d.exits(0, `"memory":"48 MiB"`)
}

func TestProducersMayTakeTheirKeysFromDifferentPlaces(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	recv := d.client("recv -i 0")
	d.client("send -c 1 -p 2 -i 0 -k field:1", withText("7 a\n")).exits(0)
	help := strings.Join(strings.Fields(launch(t, "send --help").exits(0).stdout.String()), " ")
	_, checked, _ := strings.Cut(help, "must have the same")
	checked, _, _ = strings.Cut(checked, ".")
	for _, flag := range []string{"--consumers 2", "--producers 3", "--partitioner global", "--key-type bytes", "--key-groups 128", "--max-record 1KiB", "--unbounded"} {
		d.client("send -c 1 -p 2 -i 1 -k field:2 "+flag, withText("b 7\n")).exits(1, "make them agree")
		if name := strings.Fields(flag)[0]; !strings.Contains(checked, name) {
			t.Errorf("the help does not say that %s is checked: %s", name, checked)
		}
	}
	d.client("send -c 1 -p 2 -i 1 -k field:2", withText("b 7\n")).exits(0)
	recv.exits(0).printed("7 a\nb 7\n")
}
