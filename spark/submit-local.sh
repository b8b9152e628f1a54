#!/usr/bin/env bash
# spark-submit on this machine, with its shuffle on a daemon that lives for as long as the job.
# Arguments go to spark-submit. It needs that on PATH, bin/shuffled and the jar: see "make spark-demo".
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

work=$(mktemp -d)
"$root/bin/shuffled" serve --listen 127.0.0.1:0 --admin off --data-dir "$work/data" --log-format json 2>"$work/log" &
daemon=$!
trap 'kill "$daemon" 2>/dev/null; wait "$daemon" || true; rm -rf "$work"' EXIT
until address=$(grep '"serving"' "$work/log" | grep -o '127\.0\.0\.1:[0-9]*'); do
	kill -0 "$daemon" 2>/dev/null || { cat "$work/log" >&2; exit 1; }
	sleep 0.1
done

export SPARK_LOCAL_IP=${SPARK_LOCAL_IP:-127.0.0.1}
spark-submit --jars "$root/spark/target/shuffled-spark.jar" \
	--conf spark.shuffle.manager=dev.shuffled.spark.ShuffledShuffleManager \
	--conf spark.shuffle.sort.io.plugin.class=dev.shuffled.spark.ShuffledDataIO \
	--conf spark.shuffled.addresses="$address" \
	"$@"
