package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	benchRows   = 2_400_000 // 150 MB of CSV
	benchHeader = "order,customer,city,date,amount,note\n"
	// One note in eight needs quotes.
	benchCSV  = "%d,c%06d,%s,2024-%02d-%02d,%d.%02d,%s\n"
	benchJSON = `{"order":%d,"customer":"c%06d","city":"%s","date":"2024-%02d-%02d","amount":%d.%02d,"note":%q}` + "\n"
)

// writeOrders generates the same orders, by 100,000 customers, in either format.
func writeOrders(b *testing.B, header, format string) string {
	cities := []string{"Lyon", "Porto", "São Paulo", "Zürich", "Kraków", "Thessaloniki", "Oslo", "Nairobi"}
	notes := append(slices.Repeat([]string{"leave at the door"}, 7), `"ring twice, then wait"`)
	file, err := os.Create(filepath.Join(b.TempDir(), "orders"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	fmt.Fprint(out, header)
	for i := range benchRows {
		fmt.Fprintf(out, format, i, random.IntN(100_000), cities[random.IntN(len(cities))], 1+random.IntN(12), 1+random.IntN(28),
			random.IntN(1000), random.IntN(100), notes[random.IntN(len(notes))])
	}
	if err := out.Flush(); err != nil {
		b.Fatal(err)
	}
	return file.Name()
}

// timed runs a command whose lines each end in a count of rows, and checks their sum.
func timed(b *testing.B, args []string) (wall, cpu float64) {
	cmd, start := exec.Command(args[0], args[1:]...), time.Now()
	out, err := cmd.Output()
	wall = time.Since(start).Seconds()
	rows := 0
	for line := range strings.Lines(string(out)) {
		n, _ := strconv.Atoi(strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:]))
		rows += n
	}
	if err != nil || rows < benchRows || rows > benchRows+2 { // wc counts headers too
		b.Fatalf("%q counted %d rows of %d: %v", args, rows, benchRows, err)
	}
	return wall, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
}

// BenchmarkRun reports the median speed of a command as a multiple of another's, from runs in
// turn on one file: by the clock, and by processor time.
func BenchmarkRun(b *testing.B) {
	csv, jsonl := writeOrders(b, benchHeader, benchCSV), writeOrders(b, "", benchJSON)
	split := func(file, flags string) []string {
		return slices.Concat(strings.Fields("shuffled run -c 2 "+flags), []string{file, "--", "wc", "-l"})
	}
	awk := []string{"awk", "-F,", "NR > 1 { n[$2]++; sum[$2] += $5 } END { for (k in n) print k, sum[k], n[k] }"}
	for _, c := range []struct {
		name            string
		ours, reference []string
	}{
		{"csv-against-field", split(csv, "-k csv:customer"), split(csv, "-k field:2 -d ,")},
		{"json-against-field", split(jsonl, "-k json:customer"), split(jsonl, "-k field:2 -d ,")},
		{"two-awks-against-one", slices.Concat(strings.Fields("shuffled run -c 2 -k csv:customer"), []string{csv, "--"}, awk), append(awk, csv)},
	} {
		b.Run(c.name, func(b *testing.B) {
			var walls, cpus []float64
			for b.Loop() {
				wall, cpu := timed(b, c.ours)
				referenceWall, referenceCPU := timed(b, c.reference)
				walls, cpus = append(walls, referenceWall/wall), append(cpus, referenceCPU/cpu)
			}
			b.ReportMetric(slices.Sorted(slices.Values(walls))[len(walls)/2], "x-wall")
			b.ReportMetric(slices.Sorted(slices.Values(cpus))[len(cpus)/2], "x-cpu")
			b.ReportMetric(0, "ns/op")
		})
	}
}
