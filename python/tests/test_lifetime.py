"""Saving, closing, threads, forks and Ctrl-C."""

import datetime
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import shapely
from oracle import replay, rows

import timely_knn as tk

posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork and interval timers")


def test_a_loaded_engine_goes_on_as_if_it_never_stopped(tmp_path, rng):
    minute = datetime.timedelta(minutes=1)
    times = np.datetime64("2024-01-01") + np.arange(200) * np.timedelta64(5, "s")
    places, speeds = rng.uniform(0, 1, (200, 2)), rng.integers(0, 9, 200)
    engine = tk.Engine("haversine", window=5 * minute, dwell=minute, exit_margin=100)
    engine.watch(["yard"], [shapely.box(0, 0, 0.7, 0.7)], where="speed < 5", group="north")
    engine.push(places[:100], time=times[:100], attributes={"speed": speeds[:100]}, group="north")
    engine.save(tmp_path / "state", extra=b"line\n\0")
    loaded = tk.Engine.load(tmp_path / "state", workers=3)
    assert (loaded.extra, loaded.time, os.listdir(tmp_path)) == (b"line\n\0", times[99], ["state"])
    went_on, restarted = (
        each.push(places[100:], time=times[100:], attributes={"speed": speeds[100:]}, group="north").to_pandas()
        for each in (engine, loaded)
    )
    assert went_on.equals(restarted) and set(went_on.event) == {"enter", "dwell", "exit"}


@pytest.mark.parametrize(
    ("metric", "positions"), [("dot", np.eye(5, dtype="f4")), ("osa", ["ab", "ba"]), ("hamming", ["f0f", "abc"])]
)
def test_every_kind_of_position_is_saved(metric, positions, tmp_path):
    engine = tk.Engine(metric, last=3)
    engine.save(tmp_path / "state")
    engine = tk.Engine.load(tmp_path / "state")
    engine.push(positions)
    engine.save(tmp_path / "state")
    found = [rows(each.search(positions), "point", "distance") for each in (engine, tk.Engine.load(tmp_path / "state"))]
    assert found[0] == found[1] != []


def test_an_engine_that_the_second_release_saved_loads():
    engine = tk.Engine.load(Path(__file__).with_name("engine-v1.bin"))
    assert engine.extra == b"offset 41" and engine.answer("depot").point.tolist() == ["large"]
    changes = engine.advance(datetime.datetime(2024, 3, 1, 10, 0, 35, tzinfo=datetime.UTC))
    assert ("large", -1) in rows(changes, "point", "diff")


@posix
def test_saving_keeps_a_file_private(tmp_path):
    path = tmp_path / "state"
    path.touch(0o600)
    tk.Engine().save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_bad_files(tmp_path):
    engine, path = tk.Engine(), tmp_path / "state"
    engine.push([[1, 2]])
    engine.save(path)
    whole = path.read_bytes()
    for content, message in [(b"", "cut short"), (b"x" * 99, "not one"), (whole[:-20], "cut short")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            tk.Engine.load(path)
    path.write_bytes(whole[:-30] + bytes([whole[-30] ^ 1]) + whole[-29:])
    with pytest.raises(ValueError, match="damaged"):
        tk.Engine.load(path)
    with pytest.raises(FileNotFoundError):
        engine.save(tmp_path / "missing" / "state")


def test_a_closed_engine_says_so():
    with tk.Engine() as engine:
        engine.push([[1, 2]])
    engine.close()
    with pytest.raises(ValueError, match="closed"):
        engine.search([[1, 2]])


def test_threads_take_turns(rng):
    engine, places = tk.Engine(), rng.random((80, 1, 2))
    engine.watch([0], [[0, 0]], radius=9)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(changes.point[0] for changes in pool.map(engine.push, places)) == list(range(80))


@posix
def test_a_forked_process_gets_an_error_and_can_make_its_own_engine():
    code = """
import os, sys, timely_knn as tk
engine = tk.Engine(workers=2)
engine.push([[1, 2]])
if os.fork() == 0:
    try:
        engine.push([[1, 2]])
    except RuntimeError as error:
        engine.close()
        del engine
        sys.exit("fork" not in str(error) or len(tk.Engine().search([[0, 0]])))
    sys.exit(9)
assert os.wait()[1] == 0 and len(engine.search([0, 0])) == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


@pytest.fixture
def alarm():
    """Calls a handler as Ctrl-C would, once the native half is running."""

    def arm(handler):
        def when_native(_signal, frame):
            if frame.f_code.co_name == "_call":
                signal.setitimer(signal.ITIMER_REAL, 0)
                handler()

        signal.signal(signal.SIGALRM, when_native)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)

    yield arm
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def interrupt():
    raise KeyboardInterrupt


@posix
def test_an_interrupted_call_keeps_its_first_rows_and_their_changes(alarm):
    engine, count = tk.Engine(dimensions=1, last=5), 2_000_000
    engine.watch(["q"], [0], k=9)
    alarm(interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        engine.push(np.ones(count), time=np.arange(count))
    sent = int(caught.value.__notes__[0].split()[3])
    assert 5 < sent < count
    for one in (pickle.loads(pickle.dumps(engine)), engine):
        assert one.answer("q").point.tolist() == list(range(sent - 5, sent))
        assert sorted(replay({}, one.push([]))) == [("q", point) for point in range(sent - 5, sent)]


@posix
def test_interrupted_scoring_numbers_and_scores_only_the_rows_that_took_effect(alarm):
    engine, count = tk.Engine(dimensions=1, last=5), 2_000_000
    alarm(interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        engine.search_then_push(np.arange(count), k=1)
    distances = caught.value.scores.kth_distance
    assert 1 < len(distances) < count and set(distances[1:]) == {1}
    engine.push([-1])
    assert engine.search([-1], k=1).point.tolist() == [len(distances)]


@posix
def test_an_interrupted_search_leaves_no_answers_behind(alarm, rng):
    engine = tk.Engine(dimensions=1)
    engine.push(np.arange(100))
    for handler, error in [(interrupt, KeyboardInterrupt), (lambda: engine.push([1]), RuntimeError)]:
        alarm(handler)
        with pytest.raises(error):
            engine.search(np.zeros(2_000_000), k=1)
        assert rows(engine.search([7], k=1), "query", "point") == [(0, 7)]


@pytest.mark.parametrize(
    "ids", [[-(2**62), -1, 5], [2**64 - 1, 0, 5], ["a text of over 15 bytes", "5", "another long text, too"]]
)
def test_ids_come_back_as_they_were_given(ids, tmp_path):
    engine = tk.Engine(dimensions=1, last=2)
    engine.watch(ids[:1], [0], k=9)
    engine.push([1, 2], ids=ids[:2])
    engine.save(tmp_path / "state")
    engine = tk.Engine.load(tmp_path / "state")
    assert rows(engine.push([3], ids=ids[2:]), "query", "point", "diff") == [(ids[0], ids[0], -1), (ids[0], ids[2], 1)]
    assert rows(engine.unwatch(ids[:1]), "query", "point") == [(ids[0], ids[1]), (ids[0], ids[2])]
    engine.delete(ids)
    engine.save(tmp_path / "state")
    assert b"text" not in (tmp_path / "state").read_bytes().replace(b'"text"', b"")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_small_pushes_at_one_time_expire():
    def megabytes_after(pushes):
        for _ in range(pushes):
            engine.push(batch)
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20

    engine, batch = tk.Engine("levenshtein", last=10), [f"{row:04000}" for row in range(64)]
    before = megabytes_after(50)
    assert megabytes_after(200) - before < 25
