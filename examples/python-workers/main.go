// Command python-workers sends each word of standard input, as a key, to worker.py.
package main

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"log"
	"os"

	"github.com/shuffled-dev/shuffled/client"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:7337", "the daemon")
	workers := flag.Int("workers", 2, "the number of workers")
	run := flag.String("run", os.Getenv("SHUFFLED_RUN"), "this launch's run id, the same as the workers'; the default is $SHUFFLED_RUN")
	flag.Parse()

	p, err := client.NewProducer(client.ProducerConfig{Addr: *addr, Exchange: "words", Consumers: *workers, Options: client.Options{Run: *run}})
	if err != nil {
		log.Fatal(err)
	}
	if err := sendWords(context.Background(), p); err != nil {
		p.Abort(err) // so that the workers fail, and print no partial counts
		log.Fatal(err)
	}
}

func sendWords(ctx context.Context, p *client.Producer) error {
	words := bufio.NewScanner(os.Stdin)
	words.Split(bufio.ScanWords)
	for words.Scan() {
		if err := p.Send(ctx, bytes.ToLower(words.Bytes()), nil); err != nil {
			return err
		}
	}
	if err := words.Err(); err != nil {
		return err
	}
	return p.Close(ctx)
}
