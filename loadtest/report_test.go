package main

import (
	"context"
	"html"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return html.UnescapeString(string(text))
}

func TestARunThatFailsAtStartReplacesTheLastReport(t *testing.T) {
	for _, flags := range []string{"--producers 0", "--size 15", "--memory 1MiB", "--memory 32MiB --size 10MiB", "--replay missing --key field:1"} {
		page := write(t, "report.html", "clean")
		_, err := try(t, flags, "--report", page)
		if text := readPage(t, page); err == nil || !strings.Contains(text, err.Error()) || !strings.Contains(text, ">failed<") || strings.Contains(text, "clean") {
			t.Errorf("%s: got %v and\n%s", flags, err, text)
		}
	}
}

func TestTheLastReportIsGoneBeforeARunCanBeKilled(t *testing.T) {
	page := write(t, "report.html", "clean")
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_ = await(ctx, func() bool {
			text, _ := os.ReadFile(page)
			return strings.Contains(string(text), errNoResult.Error())
		})
	}()
	if err := command(ctx, []string{"--idle", "--duration", "1m", "--report", page}, io.Discard); err == nil {
		t.Error("the page was left alone for the whole run")
	}
}

func TestAChaosReportIsDatedAndMarksEachKindOfFault(t *testing.T) {
	page, before := filepath.Join(t.TempDir(), "report.html"), time.Now()
	r := clean(t, "--chaos --records 100000 --checksum --kills 1 --cuts 2 --stalls 1 --half-open 1 --flips 1 --kill-consumers --consumer-kills 1", "--report", page)
	text := readPage(t, page)
	for _, want := range []string{r.Started.Format(time.DateTime), ">daemon kills<", ">cuts<", ">stalls<", ">half-open links<", ">bit flips<", ">consumer kills<"} {
		if !strings.Contains(text, want) || r.Started.Before(before) {
			t.Errorf("the page of a run started at %v lacks %s", r.Started, want)
		}
	}
}
