"""Closing a table, forking beside it, and exiting while it is in use."""

import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import torch
from support import cached, in_child

import hotrow
from hotrow.torch import CachedEmbedding

ROWS = np.arange(8000, dtype=np.float32).reshape(1000, 8)
KEYS = np.arange(50_000) % 1000


@pytest.fixture
def engine(device):
    return "gpu" if device == "cuda" else "cpu"


def test_close_ends_everything_and_keeps_the_updates(engine, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    with hotrow.Table(tmp_path / "rows.npy", capacity=64, writable=True, engine=engine) as table:
        table.serve(tmp_path / "admin.sock")
        table.record(tmp_path / "trace")
        table.update(KEYS[:1], np.ones((1, 8), np.float32))
    assert (np.load(tmp_path / "rows.npy")[0] == 1).all()
    assert not (tmp_path / "admin.sock").exists()
    assert (tmp_path / "trace").exists()
    table.close()
    assert table.closed and "closed" in repr(table)
    calls = [table.stats, table.wait, table.refresh, table.flush, table.keys, table.serve]
    for call in [*calls, lambda: table.find(KEYS), lambda: table.record(tmp_path / "more")]:
        with pytest.raises(ValueError, match="the table is closed"):
            call()


def test_close_lets_go_of_the_weights_after_calls_in_progress(device):
    weights = ROWS.copy()
    alive = weakref.ref(weights)
    module = cached(CachedEmbedding, weights, device)
    del weights
    started, outcomes = threading.Event(), []

    def look_up():
        try:
            while torch.equal(module(torch.from_numpy(KEYS)), torch.from_numpy(ROWS[KEYS])):
                started.set()
        except ValueError as error:
            outcomes.append(str(error))
        started.set()

    thread = threading.Thread(target=look_up)
    thread.start()
    started.wait()
    module.table.close()
    assert alive() is None
    thread.join()
    assert outcomes == ["the table is closed"]


def test_forking_while_a_thread_looks_up(engine):
    table = hotrow.Table(ROWS.copy(), capacity=64, writable=True, engine=engine)
    stop = threading.Event()

    def look_up():
        while not stop.is_set():
            table.find(KEYS)

    def check():
        if engine == "gpu":
            for call in [lambda: table.find(KEYS), table.wait, table.stats]:
                with pytest.raises(hotrow.GpuError, match="fork"):
                    call()
        else:
            np.testing.assert_array_equal(table.find(KEYS), ROWS[KEYS])
            table.update(KEYS[:1], np.ones((1, 8), np.float32))
            assert (table.find(KEYS[:1]) == 1).all()
        table.close()

    thread = threading.Thread(target=look_up)
    thread.start()
    try:
        for _ in range(5):
            in_child(check)
    finally:
        stop.set()
        thread.join()
    np.testing.assert_array_equal(table.find(KEYS), ROWS[KEYS])


def test_a_child_that_closes_a_table_leaves_the_file_alone(engine, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    table = hotrow.Table(tmp_path / "rows.npy", capacity=64, writable=True, engine=engine)
    table.update(KEYS[:1], np.ones((1, 8), np.float32))
    in_child(table.close)
    np.testing.assert_array_equal(np.load(tmp_path / "rows.npy"), ROWS)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_exit_while_daemon_threads_look_up(engine, library):
    script = f"""
import sys, threading, hotrow, {library} as library
table = hotrow.Table(library.zeros((1000, 8)), capacity=64, engine=sys.argv[1])
keys, started = library.arange(8), threading.Barrier(7)
def work():
    started.wait()
    while True:
        table.find(keys)
for _ in range(6):
    threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    subprocess.run([sys.executable, "-c", script, engine], check=True, timeout=120)
