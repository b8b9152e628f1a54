package selector_test

import (
	"fmt"
	"log"

	"github.com/shuffled-dev/shuffled/selector"
)

// This finds the subtask that holds a key in a Flink job of parallelism 4 with
// the default max parallelism.
func Example() {
	config := selector.Config{Partitioner: selector.Hash, KeyType: selector.String, Consumers: 4, KeyGroups: 128}
	if err := config.Validate(); err != nil {
		log.Fatal(err)
	}
	s := selector.New(config, 0, 0)
	fmt.Println(s.Select(0, []byte("a")))
	// Output: 2
}
