// Command shuffled measures one keyed shuffle through a daemon that it starts on
// 127.0.0.1, and prints the result in the load tool's JSON. It uses the public client, and
// leaves every setting of client and daemon at its default, but for ReadOnly.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/certificate"
	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

type options struct {
	harness.Options
	Calls      string `default:"writer" enum:"writer,send,batch" help:"writer (Writer and Records), send (Send and Next) or batch (SendBatch and NextBatch)."`
	StringKeys bool   `help:"Use keys of 8 characters instead of int64."`
	TLS        bool   `help:"Use TLS."`
	Layout     string `default:"tcp" enum:"tcp,sidecar,unix" help:"Who is on a Unix socket, and so shares memory: nobody (tcp), the producers (sidecar) or all (unix)."`
}

func main() {
	var opts options
	kong.Parse(&opts).FatalIfErrorf(harness.Print(run(opts)))
}

func run(opts options) (harness.Result, error) {
	server := harness.Shuffled()
	socket := fmt.Sprint("unix:@shuffled-peers-", os.Getpid())
	if opts.Layout != "tcp" {
		server.Args = append(server.Args, "--listen", socket)
	}
	var settings client.Options
	if opts.TLS {
		pem, err := certificate.SelfSigned()
		if err != nil {
			return harness.Result{}, err
		}
		file, err := os.CreateTemp("", "peers-*.pem")
		if err != nil {
			return harness.Result{}, err
		}
		defer os.Remove(file.Name())
		defer file.Close()
		if _, err := file.Write(pem); err != nil {
			return harness.Result{}, err
		}
		server.Args = append(server.Args, "--tls-cert", file.Name(), "--tls-key", file.Name())
		settings.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		settings.TLS.RootCAs.AppendCertsFromPEM(pem)
	}
	return server.Measure(opts.Options, shuffle{opts, settings, socket}.measure)
}
