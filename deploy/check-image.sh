#!/usr/bin/env bash
# Builds the image and checks it as an operator would run it. No container gets a network
# beyond loopback. Needs Go, jq, openssl, and podman or docker.
#
#   ENGINE   podman or docker; by default podman if it is installed
#   IMAGE    the tag to build; by default localhost/shuffled:dev
#   VERSION  what shuffled --version prints; by default from git
#   OFFLINE  1 if no registry can be reached: build with this machine's Go (needs podman)
set -euo pipefail
cd "$(dirname "$0")/.."

engine=${ENGINE:-$(command -v podman >/dev/null && echo podman || echo docker)}
image=${IMAGE:-localhost/shuffled:dev}
version=${VERSION:-$(git describe --tags --always --dirty)}
name=shuffled-check-$$
work=$(mktemp -d)
SHUFFLED_TOKEN=$(openssl rand -hex 16)
export SHUFFLED_TOKEN

# The script runs the health check itself, since podman schedules it only under systemd.
confined=(--label "$name" --no-healthcheck --read-only --cap-drop all --security-opt no-new-privileges --env SHUFFLED_TOKEN)
limited=(--memory 128m --memory-swap 128m)
loadtest=(--volume "$work/loadtest:/loadtest:ro,z" --entrypoint /loadtest "$image" --addr 127.0.0.1:7337 --json)

fail() { echo "check-image: $*" >&2; exit 1; }
inspect() { "$engine" inspect "$1" | jq -r ".[0] | $2"; }
clean_up() {
	for container in $("$engine" ps --all --quiet --filter "label=$name"); do
		"$engine" rm --force "$container" || true
	done
	[[ $engine != podman ]] || podman pod rm --force --ignore "$name"
	rm -rf "$work"
} >/dev/null
trap clean_up EXIT

build() {
	local options=(--tag "$image" --build-arg "VERSION=$version")
	[[ $engine != podman ]] || options+=(--format docker) # the OCI format has no health check
	if [[ ${OFFLINE:-} == 1 ]]; then
		[[ $engine == podman ]] || fail "OFFLINE=1 needs podman and buildah"
		local builder
		builder=localhost/shuffled-builder:$(go env GOVERSION)-$(cksum <deploy/offline-builder.sh | cut -d' ' -f1)
		podman image exists "$builder" || deploy/offline-builder.sh "$builder" >/dev/null
		go mod download
		options+=(--pull=never --network none --layers=false --build-arg "GO_IMAGE=$builder"
			--volume "$(go env GOMODCACHE)/cache/download:/goproxy:ro")
	fi
	"$engine" build "${options[@]}" .
	CGO_ENABLED=0 GOOS=linux go build -o "$work/loadtest" ./loadtest
}

check_image() {
	local bytes user
	bytes=$(inspect "$image" .Size) user=$(inspect "$image" .Config.User)
	((bytes < 25000000)) || fail "the image has $bytes bytes, limit 25000000"
	[[ $user =~ ^[1-9][0-9]*(:|$) ]] || fail "the image's user is '$user', and must be a number other than 0"
	[[ $("$engine" run --rm "${confined[@]}" --network none "$image" --version) == "shuffled $version" ]] || fail "the version is not $version"
	"$engine" create --name "$name-files" "${confined[@]}" --network none "$image" >/dev/null
	"$engine" cp "$name-files:/etc/ssl/certs/ca-certificates.crt" "$work/" || fail "the image has no CA bundle"
	openssl x509 -noout -in "$work/ca-certificates.crt" || fail "the image's CA bundle holds no certificate"
	echo "ok: the image has $bytes bytes and a CA bundle, and runs as $user"
}

# Takes the text that the error must hold, and then the arguments of serve.
refused() {
	local said
	"$engine" run --detach --name "$name-refused" "${confined[@]}" "${limited[@]}" --network none "$image" serve "${@:2}" >/dev/null
	[[ $(exit_code "$name-refused") == 1 ]] || fail "serve ${*:2} was not refused"
	said=$("$engine" logs "$name-refused" 2>&1)
	[[ $said == *"$1"* ]] || fail "serve ${*:2} did not say '$1': $said"
	"$engine" rm "$name-refused" >/dev/null
	echo "ok: refused at start: $1"
}

# Gives a container half a minute to exit, and prints its exit code or "running".
exit_code() {
	for _ in {1..60}; do
		[[ $(inspect "$1" .State.Running) == true ]] || break
		sleep 0.5
	done
	inspect "$1" 'if .State.Running then "running" else .State.ExitCode end'
}

# Repeats the command of the image's HEALTHCHECK in a container until it passes.
await_health() {
	local command
	read -ra command < <(inspect "$image" '(.Config.Healthcheck // .Healthcheck).Test[1:] | join(" ")') || fail "the image has no health check"
	for _ in {1..20}; do
		"$engine" exec "$1" "${command[@]}" && return
		sleep 0.5
	done
	fail "$1 did not become healthy: $("$engine" logs "$1" 2>&1)"
}

clean_ledger() {
	jq -e --argjson records "$2" '.records == $records and .lost + .duplicated + .reordered + .corrupted == 0' "$1" >/dev/null ||
		fail "the ledger is not clean, or does not have $2 records: $(cat "$1")"
}

# The kernel's high-water mark, which includes socket buffers, under cgroup v2 or v1.
peak_memory() {
	local cgroup file
	cgroup=/proc/$(inspect "$1" .State.Pid)/root/sys/fs/cgroup
	for file in memory.peak memory/memory.max_usage_in_bytes; do
		[[ -r $cgroup/$file ]] && echo "$(($(<"$cgroup/$file") >> 20)) MiB" && return
	done
	echo "not readable by this user"
}

check_load() {
	local daemon=$name-daemon log peak
	"$engine" run --detach --name "$daemon" "${confined[@]}" "${limited[@]}" --network none "$image" >/dev/null
	await_health "$daemon"
	log=$("$engine" logs "$daemon" 2>&1)
	[[ $log == *'"memory":"96 MiB"'* && $log == *'"container_limit":"128 MiB"'* ]] || fail "no budget derived from the limit was logged: $log"

	# 2 GiB in all. Eight exchanges, and clients with large buffers, claim most of the pool.
	"$engine" run --rm "${confined[@]}" --network "container:$daemon" "${loadtest[@]}" \
		--exchanges 8 --size 1MiB --records 2048 --buffer 8MiB --slow-consumers 4 --slow-pause 20s --verify-all >"$work/load.json" ||
		fail "the load test failed; the daemon's state is $(inspect "$daemon" '.State | tojson')"
	clean_ledger "$work/load.json" 2048
	peak=$(peak_memory "$daemon")
	"$engine" exec "$daemon" /shuffled status --json | jq -e '.totals.records == 2048' >/dev/null || fail "status does not count the records"
	"$engine" stop --time 30 "$daemon" >/dev/null
	[[ $(inspect "$daemon" '"\(.State.ExitCode) \(.State.OOMKilled)"') == "0 false" ]] || fail "the daemon ended as $(inspect "$daemon" '.State | tojson')"
	echo "ok: 2 GiB to slow consumers under a 128 MiB limit: clean ledger, peak memory $peak"
}

# The job starts before its sidecar, which must wait for it and then exit by itself.
# Docker has no pods, and there the two share a network namespace as they would in one.
check_pod() {
	local job=(--network none) sidecar=(--network "container:$name-job")
	if [[ $engine == podman ]]; then
		podman pod create --name "$name" --network none >/dev/null
		job=(--pod "$name") sidecar=(--pod "$name")
	fi
	"$engine" run --detach --name "$name-job" "${confined[@]}" "${job[@]}" "${loadtest[@]}" --records 1000000 >/dev/null
	"$engine" run --detach --name "$name-sidecar" "${confined[@]}" "${limited[@]}" "${sidecar[@]}" "$image" serve --exit-when-finished >/dev/null
	for container in "$name-job" "$name-sidecar"; do
		[[ $(exit_code "$container") == 0 ]] || fail "$container did not exit 0: $("$engine" logs "$container" 2>&1)"
	done
	"$engine" logs "$name-job" >"$work/pod.json" 2>/dev/null
	clean_ledger "$work/pod.json" 1000000
	echo "ok: a two-container pod ran a job through its sidecar, and both exited 0"
}

build
check_image
refused "above the container's limit" --memory 256MiB
SHUFFLED_TOKEN='' refused "can be reached from other machines"
check_load
check_pod
