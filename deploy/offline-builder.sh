#!/usr/bin/env bash
# Makes the image named by the argument: a stand-in for the golang image, built from this
# machine's Go, for when no registry can be reached. A build with it must mount the module
# cache's download folder at /goproxy. Needs buildah, on Linux.
set -euo pipefail

builder=$(buildah from scratch)
trap 'buildah rm "$builder" >/dev/null' EXIT
buildah copy -q "$builder" "$(go env GOROOT)" /usr/local/go
for file in /etc/ssl/certs/ca-certificates.crt /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*'); do
	buildah copy -q "$builder" "$(realpath "$file")" "$file"
done
buildah config --env PATH=/usr/local/go/bin --env HOME=/root --env GOPATH=/go --env GOTMPDIR=/go \
	--env GOPROXY=file:///goproxy --env GOSUMDB=off --env GOTOOLCHAIN=local "$builder"
buildah commit -q "$builder" "$1"
