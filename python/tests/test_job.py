"""The one call, as scripts use it."""

import itertools
import os
import signal
import sqlite3
from collections import Counter
from types import SimpleNamespace
from urllib.parse import urlsplit

import pandas as pd
import pyarrow as pa
import pytest
from harness import PATIENCE, background, is_running, until

from shuffled import InvalidError, consumer_of, run

pytestmark = pytest.mark.usefixtures("on_path")
each_method = pytest.mark.parametrize("method", ["fork", "spawn"])


def shares(records, key, workers):
    return [[r for r in records if consumer_of(key(r), workers) == i] for i in range(workers)]


@pytest.mark.parametrize("container", [list, iter])
@pytest.mark.parametrize("key", ["k", ["k", "odd"], lambda record: record["k"]])
def test_records_reach_their_keys_worker_in_order(container, key):
    keys = itertools.cycle([None, -1, 2**40, "a", "é", b"b", *range(20)])
    records = [{"k": next(keys), "odd": n % 3 == 1, "n": n} for n in range(5000)]
    key_of = (lambda r: (r["k"], r["odd"])) if isinstance(key, list) else (lambda r: r["k"])
    assert run(list, container(records), key=key, workers=3) == shares(records, key_of, 3)


def test_series_are_records_and_fields_may_be_attributes():
    assert run(list, pd.Series([1, 2]), key=int, workers=1) == [[1, 2]]
    records = [urlsplit("/named/tuple"), SimpleNamespace(path="/object")]
    assert run(list, records, key="path", workers=1) == [records]


def test_records_of_any_size_and_none_at_all():
    records = [(0, bytes(size)) for size in (1, 1, 1, 40 << 20, 40 << 20, 1)]
    assert run(Counter, records, key=0, workers=1) == [Counter(records)]
    assert run(list, [], key=0, workers=2) == [[], []]


def test_source_may_reuse_its_record_and_belong_to_the_calling_thread():
    def source():
        record = [0]
        for (record[0],) in db.execute("select 1 union select 2"):
            yield record

    db = sqlite3.connect(":memory:")
    assert run(list, source(), key=0, workers=1) == [[[1], [2]]]
    db.close()


def test_call_works_off_the_main_thread():
    results = background(run, Counter, "abca", key=str, workers=2).result(PATIENCE)
    assert sum(results, Counter()) == Counter("abca")


def test_worker_may_leave_its_share_unread():
    assert run(next, [(0, bytes(1000))] * 20_000, key=0, workers=1) == [(0, bytes(1000))]


@pytest.mark.parametrize(
    ("data", "key", "error", "words"),
    [
        ([{"a": 1}], "b", InvalidError, "the record {'a': 1} has no key 'b'"),
        ([(1.5,)], 0, TypeError, "not the float 1.5"),
        ([([1],)], 0, TypeError, "list"),
        (pa.table({"a": [1]}), "b", InvalidError, "no key column 'b'"),
        (pa.table({"a": [1]}), len, TypeError, "column's name"),
    ],
)
def test_bad_key_is_named(data, key, error, words):
    with pytest.raises(error, match=words):
        run(list, data, key=key, workers=1)


def test_exception_of_the_worker_that_aborts_wins_over_its_effects(script):
    process = script("""
import itertools, multiprocessing, shuffled
from shuffled._job.pool import Pool
def work(share):
    for _ in share:
        if multiprocessing.current_process().name.endswith(" 2"):
            raise KeyError("the cause")
def collect_late(pool, collect=Pool._collect):
    for _, pipe in pool._workers:
        pipe.poll(None)
    collect(pool)
Pool._collect = collect_late
shuffled.run(work, itertools.count(), key=int, workers=3, start_method="fork")
""")
    assert process.communicate()[1].endswith("KeyError: 'the cause'\n")


def test_function_that_cannot_be_pickled_is_named():
    with pytest.raises(TypeError, match="top of a module"):
        run(lambda share: 0, [], key=0, workers=1, start_method="spawn")


@pytest.mark.parametrize(
    ("method", "data"),
    [
        ("fork", "table.to_reader(30_000)"),
        ("forkserver", "[table[:7], table[7:]]"),
        ("spawn", "table"),
    ],
)
def test_tables_and_records_under_each_start_method(script, method, data):
    process = script(f"""
import pyarrow as pa, shuffled
def total(share):
    return share.read_all().group_by("k").aggregate([("n", "sum")]).to_pylist()
def doubled(share):
    yield from (2 * n for n in share)
if __name__ == "__main__":
    table = pa.table({{"k": ["a", None] * 50_000, "n": [1, 2] * 50_000}})
    how = {{"workers": 2, "start_method": {method!r}}}
    results = shuffled.run(total, {data}, key="k", **how)
    assert {{r["k"]: r["n_sum"] for rs in results for r in rs}} == {{"a": 50_000, None: 100_000}}
    assert sorted(sum(shuffled.run(doubled, range(3), key=int, **how), [])) == [0, 2, 4]
""")
    assert process.communicate() == ("", "")
    assert process.returncode == 0


def test_workers_can_use_polars_after_their_parent_has(script):
    process = script("""
import polars as pl, shuffled
def groups(share):
    return pl.DataFrame(share).group_by("k").len().height
if __name__ == "__main__":
    frame = pl.DataFrame({"k": range(100_000)})
    print(groups(frame), sum(shuffled.run(groups, frame, key="k", workers=2)))
""")
    assert process.communicate() == ("100000 100000\n", "")


class Job:
    """A script whose second worker misbehaves, while the first and the source never end."""

    def __init__(self, script, method, fault="pass", source="itertools.count()", at_start="pass"):
        self.process = script(
            f"""
import itertools, multiprocessing, os, shuffled, signal, sys, threading, time
class Odd(Exception):
    def __init__(self, a, b):
        super().__init__(a + b)
def announce(pid):
    os.write(1, b"%d\\n" % pid)
def is_second():
    return multiprocessing.current_process().name.endswith(" 1")
def work(share):
    announce(os.getpid())
    if is_second():
        next(share)
        {fault}
    time.sleep(600)
def stalled():
    yield from range(100)
    time.sleep(600)
def start(self, *args, original=shuffled.Daemon.__init__, **kwargs):
    original(self, *args, **kwargs)
    announce(self.pid)
def connect(self, *args, original=shuffled.Consumer.__init__, **kwargs):
    if is_second():
        {at_start}
    original(self, *args, **kwargs)
shuffled.Daemon.__init__, shuffled.Consumer.__init__ = start, connect
if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    shuffled.run(work, {source}, key=int, workers=2, start_method={method!r})
""",
            start_new_session=True,
        )
        self.pids = []

    def wait_until_running(self):
        self.pids = [int(self.process.stdout.readline()) for _ in range(3)]

    def errors(self):
        """Return the standard error of a job that fails, and leaves no process."""
        output, errors = self.process.communicate()
        assert self.process.returncode != 0
        until(lambda: not any(map(is_running, [*self.pids, *output.split()])))
        return errors


@each_method
@pytest.mark.parametrize("source", ["itertools.count()", "stalled()", "range(100)"])
def test_workers_exception_reaches_the_caller_with_its_traceback(script, method, source):
    errors = Job(script, method, "{}['absent']", source).errors()
    assert errors.endswith("KeyError: 'absent'\n")
    assert "in work\n    {}['absent']" in errors
    assert "worker 1 failed" in errors
    assert errors.count("Traceback") == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise Odd('a', 'b')", "Odd: ab"),
        ("raise ValueError(threading.Lock())", "ValueError: <unlocked"),
        ("sys.exit(0)", "SystemExit: 0"),
        ("os._exit(0)", "exited with status 0 before it had a result"),
        ("os.kill(os.getpid(), 9)", "was killed by signal 9"),
    ],
)
def test_worker_that_ends_without_a_result_fails_the_job(script, fault, words):
    errors = Job(script, "fork", fault).errors()
    assert "WorkerError: worker 1" in errors
    assert words in errors


@each_method
def test_worker_that_dies_before_it_connects_fails_the_job(script, method):
    assert "exited with status 3" in Job(script, method, at_start="os._exit(3)").errors()


def test_source_that_raises_ends_the_job(script):
    errors = Job(script, "fork", source="(1 // n for n in [1, 0])").errors()
    assert errors.splitlines()[-1].startswith("ZeroDivisionError")


@each_method
def test_ctrl_c_ends_the_job_with_one_traceback(script, method):
    job = Job(script, method)
    job.wait_until_running()
    os.killpg(job.process.pid, signal.SIGINT)
    errors = job.errors()
    assert errors.endswith("KeyboardInterrupt\n")
    assert errors.count("Traceback") == 1


@each_method
def test_killed_caller_leaves_no_process(script, method):
    job = Job(script, method)
    job.wait_until_running()
    job.process.kill()
    job.errors()


def test_killed_daemon_fails_the_job(script):
    job = Job(script, "fork")
    job.wait_until_running()
    os.kill(job.pids[0], signal.SIGKILL)
    assert "DaemonError: the daemon was killed by signal 9" in job.errors()
