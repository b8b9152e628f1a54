#!/usr/bin/env bash
# Times `shuffled run` against GNU `parallel --pipe --shard`: both split one file by its
# first field among four `wc -l`. The file is generated, with lines of 100 bytes.
#
#   cmd/shuffled/compare-parallel.sh [MEGABYTES]    the default is 1000
set -euo pipefail

lines=$((${1:-1000} * 10000))
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
go -C "$(dirname "$0")" build -o "$dir/shuffled" .
awk -v n="$lines" 'BEGIN { for (i = 0; i < n; i++) printf "user%06d %088d\n", rand() * 1e6, i }' >"$dir/input"

# seconds prints how long a command takes, and fails unless its counts add up.
seconds() {
	local TIMEFORMAT=%R counted
	{ time "$@" <"$dir/input" >"$dir/counts" 2>&3; } 3>&2 2>&1 || return
	counted=$(awk '{ n += $1 } END { printf "%d", n }' "$dir/counts")
	if [ "$counted" != "$lines" ]; then
		echo "$1 delivered $counted lines of $lines" >&2
		return 1
	fi
}

ours=$(seconds "$dir/shuffled" run --consumers 4 --key field:1 -- wc -l)
theirs=$(seconds parallel --pipe --colsep ' ' --shard 1 --jobs 4 wc -l)
awk -v a="$ours" -v b="$theirs" 'BEGIN { printf "shuffled run %.2f s, GNU parallel %.2f s: %.1f times as fast\n", a, b, b / a }'
