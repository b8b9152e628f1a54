package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/input"
	"github.com/shuffled-dev/shuffled/selector"
)

// sourceFlags are what send and run read, and how they route it.
type sourceFlags struct {
	Files []string `arg:"" optional:"" name:"file" help:"Files to read, in order: plain, gzip or zstd. The default, or -, is standard input."`

	Consumers   int              `group:"Routing" short:"c" required:"" placeholder:"C" help:"Number of consumers."`
	Keys        []string         `group:"Routing" name:"key" short:"k" sep:"none" placeholder:"KEY" help:"Where each record's key is: line, field:N (from 1), regex:PATTERN, json:PATH or csv:COLUMN. Repeat it for a composite key."`
	Partitioner *string          `group:"Routing" enum:"hash,rebalance,rescale,shuffle,broadcast,forward,global" placeholder:"NAME" help:"hash, rebalance, rescale, shuffle, broadcast, forward or global. Default: hash with --key, rebalance without."`
	KeyType     selector.KeyType `group:"Routing" default:"string" placeholder:"TYPE" help:"Hash keys as Flink does a string (the default), int32 or int64, or as Kafka does bytes."`
	KeyGroups   int              `group:"Routing" default:"32768" help:"Set to a Flink job's max parallelism to match it, or to C to match Kafka."`

	Delimiter  string   `group:"Input" short:"d" placeholder:"CHAR" help:"One character, or tab. Default: runs of blanks for field:N, and whichever of comma, tab, semicolon and | yields csv:COLUMN."`
	NoHeader   bool     `group:"Input" help:"The CSV starts with a row, so csv:N is column N, from 1."`
	NoQuotes   bool     `group:"Input" help:"Quotes in the CSV or TSV are plain text."`
	Quotes     bool     `group:"Input" help:"They are quoting, even where a TSV could be read either way."`
	DefaultKey string   `group:"Input" placeholder:"KEY" help:"Key of a record that lacks one. Without this, such a record is an error."`
	SkipLines  int      `group:"Input" placeholder:"N" help:"Drop this many lines at the top of each file, such as a title."`
	Raw        bool     `group:"Input" help:"Treat CRs, byte order marks and the quotes in a field:N line as ordinary bytes."`
	MaxRecord  byteSize `group:"Input" default:"1MiB" placeholder:"SIZE" help:"Limit on a record's key plus value, up to 64MiB. Default: ${default}."`
}

// declaration returns the exchange that the flags describe, but for its header.
func (f *sourceFlags) declaration() (client.ProducerConfig, error) {
	keyed := f.reading().Key != ""
	c := client.ProducerConfig{
		Consumers: f.Consumers, KeyType: f.KeyType, KeyGroups: f.KeyGroups, MaxRecordBytes: int(f.MaxRecord), CSVHeader: f.hasHeader(),
	}
	if f.Partitioner != nil {
		if err := c.Partitioner.UnmarshalText([]byte(*f.Partitioner)); err != nil {
			return c, usageError(err)
		}
	} else if !keyed {
		c.Partitioner = selector.Rebalance
	}
	if c.Partitioner == selector.Hash && !keyed {
		return c, usageError(errors.New("--partitioner hash needs a key: pass --key line, field:N, regex:PATTERN, json:PATH or csv:COLUMN"))
	}
	if err := f.reading().Check(); err != nil {
		return c, usageError(err)
	}
	return c, nil
}

func (f *sourceFlags) reading() input.Config {
	c := input.Config{
		KeyType: f.KeyType, DefaultKey: f.DefaultKey, Delimiter: f.Delimiter, NoHeader: f.NoHeader,
		NoQuotes: f.NoQuotes, Quotes: f.Quotes, MaxRecordBytes: int(f.MaxRecord), SkipLines: f.SkipLines, Raw: f.Raw,
	}
	if len(f.Keys) > 0 {
		c.Key, c.MoreKeys = f.Keys[0], f.Keys[1:]
	}
	return c
}

func (f *sourceFlags) hasHeader() bool {
	return !f.NoHeader && slices.ContainsFunc(f.Keys, func(key string) bool { return strings.HasPrefix(key, "csv:") })
}

// existingFiles describes the inputs that can be found.
func (f *sourceFlags) existingFiles() (found []fs.FileInfo) {
	for _, path := range f.Files {
		if info, err := os.Stat(path); err == nil && path != "-" {
			found = append(found, info)
		}
	}
	if info, err := os.Stdin.Stat(); err == nil && f.readsStdin() {
		found = append(found, info)
	}
	return found
}

func (f *sourceFlags) readsStdin() bool { return len(f.Files) == 0 || slices.Contains(f.Files, "-") }

// source is input that is opened in the background, since that may wait for a writer.
type source struct {
	opened chan struct{}
	reader *input.Reader // reader and err are set when opened is closed
	err    error
}

func (f *sourceFlags) open(screen *console) *source {
	typed := f.readsStdin() && isTerminal(os.Stdin)
	if typed {
		screen.note("reading standard input; Ctrl-D ends it")
	}
	s := &source{opened: make(chan struct{})}
	go func() {
		defer close(s.opened)
		config := f.reading()
		config.Note = func(text string) { screen.note("%s", text) }
		s.reader, s.err = input.Open(config, f.Files)
		if s.err == nil && !typed {
			screen.showProgress(s.reader.Progress)
		}
	}()
	return s
}

// header waits until the input is open, and returns its CSV header. If giveUp comes
// first, it returns none.
func (s *source) header(ctx context.Context, giveUp <-chan time.Time) (string, error) {
	select {
	case <-s.opened:
		if s.err != nil {
			return "", s.err
		}
		return s.reader.Header(), nil
	case <-giveUp:
		return "", nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (s *source) progress() (readBytes, totalBytes int64) {
	select {
	case <-s.opened:
		if s.err == nil {
			return s.reader.Progress()
		}
	default:
	}
	return 0, -1
}

// inputError is a fault in the input. The producer is still sound.
type inputError struct{ error }

const (
	// idleCheck is how often a producer with idle input is asked whether it has failed.
	idleCheck = 500 * time.Millisecond
	// signalLag covers the time that a signal takes to end a context.
	signalLag = 20 * time.Millisecond
)

// sendAll sends every record and closes p. If it fails, the caller must abort p.
func (s *source) sendAll(ctx context.Context, p *client.Producer) error {
	copied := inBackground(func() error { return s.copyTo(ctx, p) })
	ticker := time.NewTicker(idleCheck)
	defer ticker.Stop()
	for before := int64(0); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-copied:
			if err == nil {
				err = s.finish(ctx, p)
			}
			return explained(ctx, err)
		case <-ticker.C:
		}
		read, _ := s.progress()
		if read == before {
			if err := p.Err(); err != nil {
				return err
			}
		}
		before = read
	}
}

func (s *source) copyTo(ctx context.Context, p *client.Producer) error {
	if <-s.opened; s.err != nil {
		return inputError{s.err}
	}
	defer s.reader.Close()
	var b batch
	flush := func() error { return b.send(ctx, p) }
	s.reader.BeforeRead(flush) // so a record never waits for the next
	for {
		key, value, err := s.reader.Next()
		if err != nil {
			if sendErr := flush(); sendErr != nil || errors.Is(err, io.EOF) {
				return sendErr
			}
			return inputError{err}
		}
		if b.add(key, value); b.full() {
			if err := flush(); err != nil {
				return err
			}
		}
	}
}

// finish closes p, unless the input ended because Ctrl-C also killed its writer.
func (s *source) finish(ctx context.Context, p *client.Producer) error {
	if _, total := s.progress(); total < 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(signalLag):
		}
	}
	// Close would abort with the context's error, and consumers deserve its cause.
	defer context.AfterFunc(ctx, func() { p.Abort(context.Cause(ctx)) })()
	return p.Close(context.WithoutCancel(ctx))
}
