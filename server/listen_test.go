package server

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestUnixSocketsGetTheModeAskedFor(t *testing.T) {
	dir, err := os.MkdirTemp("", "t") // t.TempDir is too long for a socket
	ok(t, err)
	defer os.RemoveAll(dir)
	for _, mode := range []fs.FileMode{0o600, 0o666} {
		s, err := Start(Config{Listen: []string{"unix:" + dir + "/data", "127.0.0.1:0"}, Admin: "unix:" + dir + "/admin", SocketMode: mode})
		ok(t, err)
		for _, name := range []string{"data", "admin"} {
			if info, err := os.Stat(dir + "/" + name); err != nil || info.Mode().Perm() != mode {
				t.Errorf("%s: got %v and %v, want the mode %v", name, info, err, mode)
			}
		}
		s.Close()
	}
	for want, c := range map[string]Config{
		"is 1224, and must be at most 0777": {Listen: []string{"unix:" + dir + "/data"}, SocketMode: 660},
		"has no file":                       {Listen: []string{"unix:@" + dir}, SocketMode: 0o600},
	} {
		if _, err := Start(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
