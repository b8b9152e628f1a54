package main

import (
	"strings"
	"testing"
)

func TestNumbersAreDecimal(t *testing.T) {
	t.Parallel()
	launch(t, "run -c 010 -- echo up").exits(0).printed(strings.Repeat("up\n", 10))
	launch(t, "run -c 0x10 -- cat").exits(2, `--consumers: "0x10" is not a whole decimal number`)

	d := launchDaemon(t, "")
	d.client("send -c 1 -p 09 -i 010").exits(2, "index 10", "9 producers")
	d.client("send -c 2", withOpenText(t, ""))
	d.awaitStderr("exchange declared")
	d.client("recv -i 010").exits(1, "index 10 is out of range")
	d.client("recv", withEnv("SHUFFLED_INDEX=08")).exits(1, "index 8 is out of range")
}

func TestVariablesThatAreEmptyOrOverriddenAreIgnored(t *testing.T) {
	t.Parallel()
	for _, memory := range []string{"", "lots"} {
		launchDaemon(t, "--memory 64MiB", withEnv("SHUFFLED_MEMORY="+memory), withEnv("SHUFFLED_LOOPS="), withEnv("SHUFFLED_LOG_LEVEL=")).
			awaitStderr(`"memory":"64 MiB"`)
	}
	launch(t, "serve", withEnv("SHUFFLED_MEMORY=lots")).exits(2, `SHUFFLED_MEMORY="lots"`)
	launch(t, "run -- cat", withEnv("SHUFFLED_CONSUMERS=")).exits(2, "missing flags: --consumers")
	launch(t, "run -c 1 -- printenv SHUFFLED_CONSUMERS", withEnv("SHUFFLED_CONSUMERS=many")).exits(0).printed("many\n")
}
