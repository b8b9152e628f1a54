#!/usr/bin/env bash
# Runs one exchange over three daemons, each in its own network namespace with a producer,
# and four consumers in a fourth. One daemon leaves early, one is cut off for a while and
# one is killed. Every line must arrive once and in order, with no key split.
#
# It needs Linux, root, iproute2 and Go, and touches only the namespaces that it makes.
set -euo pipefail
export LC_ALL=C

if [[ $(uname) != Linux || $EUID != 0 ]] || ! command -v ip >/dev/null; then
	echo "netns.sh needs Linux, root and iproute2" >&2
	exit 2
fi

part=100000 # lines; a producer sends up to three parts
timeout=1   # seconds that a link may be silent
ns=shuffled-$$
dir=$(mktemp -d)
made=() daemons=() producers=() consumers=() inputs=()

clean_up() {
	local status=$?
	for pid in $(jobs -p); do kill -KILL "$pid" || true; done 2>/dev/null
	wait 2>/dev/null
	for name in "${made[@]}"; do ip netns delete "$name"; done
	((status == 0)) || tail -n 5 "$dir"/*.log >&2 || true
	rm -rf "$dir"
}
trap clean_up EXIT

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# await WHAT COMMAND... waits for the command to succeed, for about half a minute.
await() {
	local deadline=$((SECONDS + 30))
	until "${@:2}"; do
		((SECONDS < deadline)) || fail "timed out waiting for $1"
		sleep 0.05
	done
}

gone() { ! kill -0 "$1" 2>/dev/null; }

# succeeds WHO PID waits for a process to exit 0.
succeeds() {
	await "$1 to exit" gone "$2"
	wait "$2" || fail "$1 exited with status $?"
}

# lines PRODUCER PART prints "producer number key" for one part, counted from 0.
lines() {
	awk -v p="$1" -v from=$(($2 * part)) -v n=$part 'BEGIN { for (i = from; i < from + n; i++) print p, i, "key" i * 7919 % 1009 }'
}

feed() { lines "$1" "$2" >&"${inputs[$1]}" & }

# arrived PRODUCER COUNT succeeds once consumers have printed that many of its lines.
arrived() { (($(cat "$dir"/out? | grep -c "^$1 ") >= $2)); }

# spawn NAMESPACE LOG ARG... becomes shuffled, without holding any producer's input open.
spawn() {
	for fd in "${inputs[@]}"; do exec {fd}>&-; done
	exec ip netns exec "$ns-$1" "$dir/shuffled" "${@:3}" 2>>"$dir/$2.log"
}

serve() {
	spawn "$1" "daemon$1" serve --listen :7337 --admin off --memory 64MiB &
	daemons[$1]=$!
}

finish() {
	local fd=${inputs[$1]}
	exec {fd}>&-
	unset "inputs[$1]"
	succeeds "producer $1" "${producers[$1]}"
}

go build -C "$(dirname "$0")/.." -o "$dir" ./cmd/shuffled
SHUFFLED_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export SHUFFLED_TOKEN

for name in "$ns"-{hub,0,1,2}; do
	ip netns add "$name"
	made+=("$name")
	ip -n "$name" link set lo up
done
for i in 0 1 2; do
	ip -n "$ns-hub" link add "to$i" type veth peer name uplink netns "$ns-$i"
	ip -n "$ns-hub" address add "10.0.$i.1/24" dev "to$i"
	ip -n "$ns-$i" address add "10.0.$i.2/24" dev uplink
	ip -n "$ns-hub" link set "to$i" up
	ip -n "$ns-$i" link set uplink up
	serve $i
	mkfifo "$dir/in$i"
	spawn $i "producer$i" send --addr 127.0.0.1:7337 --exchange lines --producers 3 --index $i \
		--consumers 4 --key field:3 --timeout ${timeout}s <"$dir/in$i" &
	producers[i]=$!
	exec {fd}>"$dir/in$i"
	inputs[i]=$fd
done
for i in 0 1 2 3; do
	: >"$dir/out$i"
	spawn hub "consumer$i" recv --addr 10.0.0.2:7337,10.0.1.2:7337,10.0.2.2:7337 --exchange lines --index $i \
		--timeout ${timeout}s >"$dir/out$i" &
	consumers[i]=$!
done
for i in 0 1 2; do feed $i 0; done
for i in 0 1 2; do await "producer $i's first part" arrived $i $part; done

echo "daemon 2 leaves, after its producer has finished"
finish 2
kill -TERM "${daemons[2]}"
succeeds "daemon 2" "${daemons[2]}"

echo "daemon 0 is cut off, while daemon 1 carries on"
ip -n "$ns-0" link set uplink down
feed 0 1
feed 1 1
await "producer 1's second part" arrived 1 $((2 * part))
sleep $((2 * timeout)) # the outage outlasts the links

echo "daemon 1 is killed and restarted, with records that a stopped consumer has not confirmed"
kill -STOP "${consumers[3]}"
feed 1 2
await "the start of producer 1's third part" arrived 1 $((2 * part + 1))
kill -KILL "${daemons[1]}"
wait "${daemons[1]}" 2>/dev/null || true
serve 1
kill -CONT "${consumers[3]}"
await "producer 1's third part" arrived 1 $((3 * part))

echo "daemon 0 is back"
if arrived 0 $((part + 1)); then fail "lines crossed a link that was down"; fi
ip -n "$ns-0" link set uplink up
await "producer 0's second part" arrived 0 $((2 * part))
finish 0
finish 1
for i in 0 1 2 3; do succeeds "consumer $i" "${consumers[i]}"; done

{ lines 0 0 && lines 0 1 && lines 1 0 && lines 1 1 && lines 1 2 && lines 2 0; } | sort >"$dir/sent"
sort "$dir"/out? | cmp - "$dir/sent" || fail "lines were lost, repeated or altered"
awk '
	(FILENAME, $1) in last && $2 <= last[FILENAME, $1] { print "out of order: " $0; exit 1 }
	$3 in owner && owner[$3] != FILENAME { print "at two consumers: " $3; exit 1 }
	{ last[FILENAME, $1] = $2; owner[$3] = FILENAME }
' "$dir"/out? || fail "order or routing is wrong"
echo "clean: $((6 * part)) lines arrived once and in order, and no key was split"
