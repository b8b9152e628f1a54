"""The one call, as scripts use it."""

import contextlib
import datetime
import functools
import itertools
import operator
import os
import signal
import sqlite3
import threading
from collections import Counter
from types import SimpleNamespace
from urllib.parse import urlsplit

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import PATIENCE, background, is_running, until

from shuffled import ClosedError, InvalidError, consumer_of, run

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
        ([1], lambda n: [n], TypeError, r"not the list \[1\]: make it a tuple"),
        (pl.LazyFrame({"a": [1]}), "a", TypeError, r"\.collect\(\)"),
        ([pl.LazyFrame({"a": [1]})], "a", TypeError, r"\.collect\(\)"),
        (pa.chunked_array([[1]]), int, TypeError, "one column, not a table"),
        (pa.table({"a": [1]}), "b", InvalidError, "no key column 'b'"),
        (pa.table({"a": [1]}), len, TypeError, "column's name"),
    ],
)
def test_bad_key_or_data_is_named(data, key, error, words):
    with pytest.raises(error, match=words):
        run(list, data, key=key, workers=1)


def stalled():
    yield from range(100)
    threading.Event().wait()


@pytest.mark.parametrize(
    "call",
    [
        lambda: run(next, itertools.count(), key=str, workers=2),
        lambda: run(next, stalled(), key=str, workers=2),
        lambda: background(run, next, itertools.count(), key=str, workers=2).result(PATIENCE),
    ],
)
def test_reading_stops_once_every_worker_has_returned(call):
    assert call() == [share[0] for share in shares(range(100), str, 2)]


def test_worker_that_dies_after_its_result_does_not_hold_up_the_others(script):
    process = script("""
import itertools, multiprocessing, os, shuffled
def work(share):
    if multiprocessing.current_process().name.endswith(" 0"):
        return sum(share)
    shuffled.Consumer.batches = lambda self: os._exit(3)
shuffled.run(work, itertools.count(), key=int, workers=2, start_method="fork")
""")
    assert "status 3 while the job was going on" in process.communicate()[1]


def stop(*_):
    return next(iter([]))


class StopsPickling:
    __reduce__ = __call__ = stop


class StopsUnpickling:
    def __reduce__(self):
        return stop, ()


def make(kind, share):
    return kind()


@pytest.mark.parametrize(
    ("function", "data", "key", "words"),
    [
        (list, [1, StopsUnpickling(), 2], bool, "unpickling a record"),
        (list, [1, StopsPickling(), 2], bool, "pickling a record"),
        (list, iter([1, StopsPickling(), 2]), bool, "pickling a record"),
        (list, [1], stop, "the key function"),
        (list, iter([1]), stop, "the key function"),
        (stop, [1], bool, "the function"),
        (StopsPickling(), [1], bool, "pickling the function"),
        (functools.partial(make, StopsPickling), [1], bool, "pickling the result"),
        (functools.partial(make, StopsUnpickling), [1], bool, "unpickling a result"),
    ],
)
def test_stop_iteration_is_an_error_that_names_its_source(function, data, key, words):
    with pytest.raises(RuntimeError, match=f"^{words} raised StopIteration"):
        run(function, data, key=key, workers=1, start_method="spawn")


def forgiving(share):
    with contextlib.suppress(RuntimeError):
        list(share)


def test_share_that_was_cut_short_fails_the_job_even_if_the_function_goes_on():
    with pytest.raises(ClosedError, match="unpickling a record"):
        run(forgiving, [StopsUnpickling(), 1], key=bool, workers=1)


def test_empty_file_needs_the_form_that_carries_its_schema(tmp_path):
    empty = pa.schema([("k", "int64")]).empty_table()
    pq.write_table(empty, tmp_path / "empty")
    read_all = operator.methodcaller("read_all")
    with pq.ParquetFile(tmp_path / "empty") as file:
        for data in ([], file.iter_batches()):
            with pytest.raises(InvalidError, match="from_batches"):
                run(read_all, data, key="k", workers=1)
        reader = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
        assert run(read_all, reader, key="k", workers=1) == [empty]


@pytest.mark.parametrize("key", [b"", datetime.date(2020, 2, 29)])
def test_key_has_one_worker_in_a_table_and_in_a_record(key):
    rows = [{"k": key}, {"k": None}]
    want = shares(rows, lambda row: row["k"], 3)
    assert consumer_of(None, 3) != consumer_of(b"", 3)
    assert run(list, rows, key="k", workers=3) == want
    got = run(list, pa.Table.from_pylist(rows), key="k", workers=3)
    assert [[row for batch in share for row in batch.to_pylist()] for share in got] == want


@pytest.mark.parametrize(("function", "fix"), [("list", "__main__"), ("lambda s: 0", "the top")])
def test_error_says_that_polars_brought_spawn(script, function, fix):
    process = script(f"""
import multiprocessing, polars, shuffled
multiprocessing.set_start_method("fork", force=True)
shuffled.run({function}, [1], key=int, workers=1)
""")
    error = process.communicate()[1].splitlines()[-1]
    assert "because Polars is imported" in error
    assert fix in error


def test_exception_of_the_worker_that_aborts_wins_over_its_effects(script):
    process = script("""
import itertools, multiprocessing, shuffled
from shuffled._job.pool import Pool
def work(share):
    for _ in share:
        if multiprocessing.current_process().name.endswith(" 2"):
            raise KeyError("the cause")
def collect_late(pool, collect=Pool._collect):
    for index, (_, pipe) in enumerate(pool._workers):
        if len(pool._reports) == 3 and index not in pool._results:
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
        ("sys.exit('x')", "SystemExit: x"),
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
