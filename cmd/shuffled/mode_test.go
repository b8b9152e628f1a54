package main

import (
	"os"
	"testing"
)

func TestSocketModeIsOctal(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"660", "0660"} {
		path := shortDir(t) + "/s"
		launchDaemon(t, "--listen unix:"+path+" --socket-mode "+mode)
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o660 {
			t.Errorf("%s: got %v and %v", mode, info, err)
		}
	}
	for _, mode := range []string{"0", "680", "1777", "g+w"} {
		launch(t, "serve --socket-mode "+mode).exits(2, "--socket-mode", "not an octal mode")
	}
}
