"""Count one worker's share of the words. Every copy of a word reaches the same worker."""

import argparse
import os
from collections import Counter

import shuffled

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("index", type=int, help="this worker's number, from 0")
parser.add_argument("--addr", default="127.0.0.1:7337", help="the daemon")
parser.add_argument(
    "--run",
    default=os.environ.get("SHUFFLED_RUN", ""),
    help="this launch's run id, the same as the producer's; the default is $SHUFFLED_RUN",
)
args = parser.parse_args()

# The counts are only in memory, so a replacement could not carry on: an error fails the job.
with shuffled.Consumer(
    "words", index=args.index, addr=args.addr, run=args.run, abort_on_error=True
) as consumer:
    counts = Counter(record.key for record in consumer)

for word, count in counts.most_common():
    print(count, word)
