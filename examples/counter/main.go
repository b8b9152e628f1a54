// Command counter counts records by key, exactly, in a database that all its instances share. Start
// and stop as many as you like while records flow. README.md has the commands.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/shuffled-dev/shuffled/client"
)

func main() {
	var config client.ConsumerConfig
	path := flag.String("db", "counts.db", "the SQLite file that all instances share")
	addrs := flag.String("addr", "127.0.0.1:7337", "the daemons, with commas between them")
	flag.StringVar(&config.Coordinator, "coordinator", "", "the daemon that coordinates, if there are several")
	flag.StringVar(&config.Exchange, "exchange", "clicks", "the exchange to read")
	flag.StringVar(&config.Run, "run", "", "the run id, if the producers have one")
	flag.DurationVar(&config.MemberTimeout, "member-timeout", 0, "how long an instance may be away before others take over (default 3s)")
	flag.Parse()
	config.Addrs, config.Token = strings.Split(*addrs, ","), strings.TrimSpace(os.Getenv("SHUFFLED_TOKEN"))
	if err := run(*path, config); err != nil {
		log.Fatal(err)
	}
}

// run counts until the input ends, or a signal comes.
func run(path string, config client.ConsumerConfig) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := openStore(path, config.Exchange, config.Run)
	if err != nil {
		return err
	}
	defer db.Close()
	c := &counter{store: db, partitions: map[int]*partition{}}
	config.Group, config.ManualConfirm, config.OnEvent = true, true, c.onEvent
	if c.member, err = client.NewConsumer(config); err != nil {
		return err
	}
	err = c.read(ctx)
	if left := c.member.Leave(context.Background()); err == nil {
		return left
	}
	return err
}
