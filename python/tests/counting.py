"""A keyed counter in both languages, and a feed for it.

Each record's value is the number of its key's earlier records. So a counter finds any loss,
repeat or disorder at once, and any state that is not exact. Its counts are handed over, or
kept with their tokens in a store: a directory with a JSON file for each partition. As a
program it leaves when its input is closed, and prints as peer/counter.go does.
"""

import argparse
import base64
import json
import os
import sys
import threading
from pathlib import Path

from harness import PATIENCE, background

from shuffled import Consumer

KEYS = 40
CRASHED = 3  # the exit status


class Counter:
    def __init__(self, kind=Consumer, *, store=None, crash=False, log=None, **settings):
        self.counts = {}  # by partition
        self.active = set()  # partitions that have had a record since they were assigned
        self.events = []
        self._dirty = set()
        self._store, self._crash, self._log = store and Path(store), crash, log
        if store:
            settings.update(manual_confirm=True, on_confirm_needed=self.commit)
        if not settings.get("group"):
            settings["checkpoint"] = self._load(0, None)
        self.consumer = kind("x", **{"on_event": self.on_event, **settings})

    def run(self):
        with self.consumer:
            for batch in self.consumer.batches():
                self.add(batch)
        return self.counts

    def add(self, batch):
        for record in batch:
            counts = self.counts[record.partition]
            assert int(record.value) == counts.get(record.key, 0), record
            counts[record.key] = int(record.value) + 1
            if self._log and record.partition not in self.active:
                self._log("active", record.partition, flush=True)
            self.active.add(record.partition)
            self._dirty.add(record.partition)
        self.commit()

    def on_event(self, event):
        self.events.append(event)
        assert event.kind != "lost"
        if event.kind == "assigned":
            event.restore(self._load(event.partition, event.state))
        elif event.kind == "revoked":
            self.commit()
            self.active.discard(event.partition)
            counts = self.counts.pop(event.partition)
            if not self._store:
                event.hand_over(json.dumps({"counts": counts}).encode())
        elif event.kind == "state_not_taken":
            self._load(event.partition, event.state)

    def commit(self):
        if not self._store:
            return
        for partition in self._dirty:
            token = base64.b64encode(self.consumer.checkpoint(partition)).decode()
            new = self._store / f"{partition}.new"
            new.write_text(json.dumps({"counts": self.counts[partition], "token": token}))
            new.rename(new.with_suffix(""))
        if self._crash and self._dirty:
            os._exit(CRASHED)
        self._dirty.clear()
        self.consumer.confirm()

    def _load(self, partition, state):
        if self._store and (file := self._store / str(partition)).exists():
            state = file.read_bytes()
        saved = json.loads(state or "{}")
        self.counts[partition] = saved.get("counts", {})
        return base64.b64decode(saved["token"]) if saved.get("token") else None


class Feed:
    """Keeps producers sending, each with keys of its own, until it is finished."""

    def __init__(self, *producers):
        self._producers = producers
        self._stop = threading.Event()
        self._rounds = background(self._run)

    def _run(self):
        rounds = 0
        while not (rounds and self._stop.wait(0.004)):
            for i, producer in enumerate(self._producers):
                producer.send_batch([(f"{i}.{k}", b"%d" % rounds) for k in range(KEYS)])
            rounds += 1
        return rounds

    def finish(self):
        """Close the producers, and return each key's count."""
        self._stop.set()
        rounds = self._rounds.result(PATIENCE)
        for closed in [background(producer.close) for producer in self._producers]:
            closed.result(PATIENCE)
        return {f"{i}.{k}": rounds for i in range(len(self._producers)) for k in range(KEYS)}


def totals(*members):
    """Join the counts of members' partitions, none of which may have two owners."""
    partitions = [str(partition) for counts in members for partition in counts]
    assert len(partitions) == len(set(partitions))
    return {key: n for counts in members for keys in counts.values() for key, n in keys.items()}


def main():
    parser = argparse.ArgumentParser()
    for flag in ("--addr", "--run", "--coordinator", "--store"):
        parser.add_argument(flag)
    parser.add_argument("--member-timeout", type=lambda text: float(text.removesuffix("s")))
    for flag in ("--group", "--crash"):
        parser.add_argument(flag, action="store_true")
    settings = {name: value for name, value in vars(parser.parse_args()).items() if value}
    counter = Counter(log=print, **{**settings, "addr": settings["addr"].split(",")})
    background(lambda: (os.read(sys.stdin.fileno(), 1), counter.consumer.stop()))
    print(json.dumps(counter.run()))


if __name__ == "__main__":
    main()
