package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/internal/stream"
)

const (
	requestTimeout   = 5 * time.Second
	maxResponseBytes = 8 << 20
)

// Healthy returns nil if the loops of the daemon with that admin address answer.
func Healthy(ctx context.Context, addr string) error {
	_, err := get(ctx, addr, "/healthz", "")
	return err
}

// Fetch returns a daemon's report, and its JSON as the daemon wrote it.
func Fetch(ctx context.Context, addr, token string) (*Report, []byte, error) {
	return fetch(ctx, addr, token, "")
}

// fetch asks for the exchanges of one name, which an older daemon takes to mean all.
func fetch(ctx context.Context, addr, token, filter string) (*Report, []byte, error) {
	body, err := get(ctx, addr, "/status?exchange="+url.QueryEscape(filter), token)
	if err != nil {
		return nil, nil, err
	}
	var r Report
	if json.Unmarshal(body, &r) != nil || r.Cause == "" {
		return nil, nil, fmt.Errorf("%s answered %.40q, which is not a daemon's status: check --admin", addr, body)
	}
	return &r, body, nil
}

func get(ctx context.Context, addr, path, token string) ([]byte, error) {
	network, address, err := stream.SplitAddr(addr)
	if err != nil {
		return nil, err
	}
	// The dialer decides where this goes, so it works for Unix sockets too, and neither a
	// proxy nor a redirect can take the token elsewhere.
	client := http.Client{Timeout: requestTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	if err != nil {
		return nil, err
	}
	if token != "" {
		request.SetBasicAuth("", token) // unlike Bearer, it carries any bytes
	}
	response, err := client.Do(request)
	if e, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no admin port answers at %s (%w): start the daemon, or check --admin", addr, e.Err)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	if err != nil {
		return nil, fmt.Errorf("read the answer from %s: %w", addr, err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d: %s", addr, response.StatusCode, printable(clip(strings.TrimSpace(string(body)))))
	}
	return body, nil
}
