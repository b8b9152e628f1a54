"""Count one worker's share of the words. Every copy of a word reaches the same worker."""

import argparse
from collections import Counter

import shuffled

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("index", type=int, help="this worker's number, from 0")
parser.add_argument("--addr", default="127.0.0.1:7337", help="the daemon")
args = parser.parse_args()

with shuffled.Consumer("words", index=args.index, addr=args.addr) as consumer:
    counts = Counter(record.key for record in consumer)

for word, count in counts.most_common():
    print(count, word)
