package main

import (
	"syscall"
	"testing"
)

func TestHealthExitsZeroOnlyWhileTheDaemonAnswers(t *testing.T) {
	t.Parallel()
	addr := "unix:" + shortDir(t) + "/admin"
	d := launchDaemon(t, "--admin "+addr)
	launch(t, "health", withEnv("SHUFFLED_ADMIN="+addr)).exits(0).printed("")
	d.signal(syscall.SIGTERM).exits(0)
	launch(t, "health --admin "+addr).exits(1, "no admin port answers at "+addr)
	launch(t, "health --admin nonsense").exits(1, "neither host:port")
}
