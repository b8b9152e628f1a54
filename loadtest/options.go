package main

import (
	"fmt"
	"math"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
	"github.com/shuffled-dev/shuffled/selector"
)

// options are the flags.
type options struct {
	Producers   int                  `group:"Load" default:"4" help:"Producers of each exchange."`
	Consumers   int                  `group:"Load" default:"4" help:"Consumers of each exchange."`
	Exchanges   int                  `group:"Load" default:"1" help:"Exchanges that run side by side."`
	Partitioner selector.Partitioner `group:"Load" default:"hash" help:"hash, rebalance, rescale, shuffle, broadcast, forward, global or custom."`
	Duration    time.Duration        `group:"Load" default:"5s" help:"How long to send."`
	Records     uint64               `group:"Load" placeholder:"N" help:"Send this many records in all, instead of for a duration."`
	Rate        uint64               `group:"Load" placeholder:"N" help:"Records a second in all, with latency from each one's intended send time. The default is flat out."`
	Watermarks  uint64               `group:"Load" placeholder:"EVERY" help:"Each producer sends a watermark after this many records."`
	Barriers    uint64               `group:"Load" placeholder:"EVERY" help:"Each producer sends a barrier after this many records."`
	OneByOne    bool                 `group:"Load" help:"Call Send and Next for each record, instead of SendBatch and NextBatch."`
	Writer      bool                 `group:"Load" help:"Call Writer.Write for each record, and range over Records."`
	Idle        bool                 `group:"Load" help:"Hold the connections open and send nothing, to measure the daemon at rest."`
	Seed        uint64               `group:"Load" default:"1" help:"Seed for made-up records and for the choice of faults."`

	Size    workload.Sizes   `group:"Records" default:"100" help:"Bytes of key plus value: a size, a range (64-1KiB) or a weighted mix (100:9,4KiB:1)."`
	KeyType selector.KeyType `group:"Records" placeholder:"TYPE" help:"int64, int32, string or bytes. The default is int64, and string with --replay."`
	Zipf    float64          `group:"Records" placeholder:"S" help:"Skew the keys: the one of rank r has weight 1/r^S. The default is uniform."`

	Replay     string   `group:"Replay" placeholder:"FILE" help:"Send this file's records, over and over."`
	Key        string   `group:"Replay" placeholder:"KEY" help:"line, field:N, json:PATH or csv:COLUMN."`
	DefaultKey string   `group:"Replay" placeholder:"KEY" help:"The key of a record that lacks one."`
	Delimiter  string   `group:"Replay" placeholder:"CHAR" help:"What separates fields or columns."`
	NoHeader   bool     `group:"Replay" help:"The CSV starts with a row, so csv:N is column N, from 1."`
	NoQuotes   bool     `group:"Replay" help:"Quotes in the CSV or TSV are plain text."`
	Quotes     bool     `group:"Replay" help:"They are quoting, even where a TSV could be read either way."`
	SkipLines  int      `group:"Replay" placeholder:"N" help:"Lines to drop at the top of the file."`
	Raw        bool     `group:"Replay" help:"Treat CRs, byte order marks and quotes as ordinary bytes."`
	MaxRecord  byteSize `group:"Replay" placeholder:"SIZE" help:"The largest record in the file. The default is 1MiB."`

	Members       int           `group:"Groups" placeholder:"N" help:"Read each exchange with a group of N members. --consumers is then its partitions, and defaults to 64."`
	MemberTimeout time.Duration `group:"Groups" default:"3s" help:"How long a member may be away before it loses its partitions."`
	Joins         int           `group:"Groups" default:"10" help:"With --chaos: members that join. As many leave cleanly."`
	MemberKills   int           `group:"Groups" default:"2" help:"With --chaos: members to kill and replace."`
	MemberFreezes int           `group:"Groups" default:"1" help:"With --chaos: members to freeze for longer than their timeout."`

	Store   bool   `group:"Stored" help:"Write stored exchanges, then read them back, and then delete them."`
	Readers int    `group:"Stored" default:"4" help:"Consumers that run at once."`
	Cold    bool   `group:"Stored" help:"Drop the daemons' files from the system's cache before reading (Linux)."`
	DataDir string `group:"Stored" placeholder:"DIR" help:"Where to make the daemons' directories, and remove them again. The default is the temporary directory."`

	SlowConsumers int           `group:"Slow consumers" placeholder:"N" help:"The first N consumers of each exchange pause."`
	SlowPause     time.Duration `group:"Slow consumers" default:"1ms" help:"Their pause per 100 records."`
	Freeze        time.Duration `group:"Slow consumers" placeholder:"D" help:"Consumer 0 of the first exchange stops reading once, for this long."`
	FreezeAfter   time.Duration `group:"Slow consumers" placeholder:"D" help:"How far into the run it does so. The default is at its first record."`

	Addr          []string      `group:"Daemons" placeholder:"A" help:"Use these running daemons, each host:port or unix:PATH, instead of starting any."`
	TokenFile     string        `group:"Daemons" placeholder:"FILE" help:"The token for --addr. SHUFFLED_TOKEN may hold it instead."`
	TLSCA         string        `group:"Daemons" name:"tls-ca" placeholder:"FILE" help:"Use TLS with --addr, and trust these certificates."`
	Daemons       int           `group:"Daemons" default:"1" help:"Daemons to start. Producers spread over them, and consumers read from all."`
	Unix          bool          `group:"Daemons" help:"Use Unix sockets instead of loopback TCP. On Linux, both hops then share memory."`
	Sidecar       bool          `group:"Daemons" help:"Use Unix sockets for the producers alone."`
	Memory        byteSize      `group:"Daemons" placeholder:"SIZE" help:"Each daemon's memory budget."`
	Loops         int           `group:"Daemons" placeholder:"N" help:"Each daemon's event loops."`
	BufferTimeout time.Duration `group:"Daemons" placeholder:"D" help:"How long a daemon lets records wait for fuller writes."`

	TLS            bool           `group:"Clients" help:"Use TLS."`
	Delay          *time.Duration `group:"Clients" placeholder:"D" help:"Put every link through a proxy that adds this round trip. With 0s it adds none."`
	Compression    string         `group:"Clients" default:"none" enum:"none,s2,zstd" help:"none, s2 or zstd."`
	Checksum       bool           `group:"Clients" help:"Checksum records even on links within the machine."`
	NoSharedMemory bool           `group:"Clients" help:"Keep records on Unix sockets."`
	Buffer         byteSize       `group:"Clients" placeholder:"SIZE" help:"Each client's buffer."`
	Timeout        time.Duration  `group:"Clients" placeholder:"D" help:"How long a link may be silent. The default is the client's, and 1s with --chaos."`

	Chaos         bool `group:"Chaos" help:"Inject faults, spread over the run. The counts below are minimums."`
	Kills         int  `group:"Chaos" default:"3" help:"Daemons to kill -9 and restart."`
	Cuts          int  `group:"Chaos" default:"30" help:"Links to cut."`
	Stalls        int  `group:"Chaos" default:"3" help:"Links to hold up for a while."`
	HalfOpen      int  `group:"Chaos" default:"2" help:"Links to silence for good, with their sockets open."`
	Flips         int  `group:"Chaos" default:"10" help:"Bits to flip, if --checksum or --tls is on."`
	KillConsumers bool `group:"Chaos" help:"Also kill consumers, and replace them."`
	ConsumerKills int  `group:"Chaos" default:"5" help:"How many, with --kill-consumers."`

	Relay      bool          `group:"Measuring" help:"Measure a relay that parses nothing instead: the limit for two hops."`
	VsRelay    bool          `group:"Measuring" help:"Measure the relay too, and report the ratio."`
	VerifyAll  bool          `group:"Measuring" help:"Check the contents of every record, not of a sample. --chaos implies it."`
	Patience   time.Duration `group:"Measuring" default:"30s" help:"Fail when nothing arrives for this long."`
	JSON       bool          `group:"Measuring" help:"Print one JSON object instead of the summary."`
	Report     string        `group:"Measuring" placeholder:"FILE.html" help:"Also write a page with plots."`
	CPUProfile string        `group:"Measuring" name:"cpuprofile" placeholder:"PREFIX" help:"Write PREFIX.client.pprof and PREFIX.daemon.pprof."`

	flags []*kong.Flag
	given map[string]bool // by flag name: on the command line or in the environment
}

func newParser(o *options) *kong.Kong {
	return kong.Must(o, kong.Name("loadtest"), kong.DefaultEnvars("SHUFFLED"),
		kong.Description("Drive a shuffled daemon through the public client, and check every record against a ledger. It exits 0 only if the ledger is clean."))
}

// byteSize is a flag such as 64MiB.
type byteSize int

func (b *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt {
		return fmt.Errorf("%q is not a size such as 65536 or 64MiB", text)
	}
	*b = byteSize(n)
	return nil
}

func (b byteSize) String() string { return humanize.IBytes(uint64(b)) }

// allProducers counts the producers of all exchanges.
func (o *options) allProducers() int { return o.Exchanges * o.Producers }

// quota returns a producer's share of --records.
func (o *options) quota(tag int) uint64 {
	all := uint64(o.allProducers())
	return (o.Records + all - 1 - uint64(tag)) / all
}

func (o *options) routing() selector.Config {
	return selector.Config{Partitioner: o.Partitioner, KeyType: o.KeyType, Producers: o.Producers, Consumers: o.Consumers, KeyGroups: selector.MaxKeyGroups}
}
