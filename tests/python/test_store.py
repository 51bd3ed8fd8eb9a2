import multiprocessing
import shutil
import socket
import subprocess
import threading
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from numpy.random import default_rng

import hotrow

pytestmark = pytest.mark.skipif(not shutil.which("valkey-server"), reason="needs valkey-server")


@pytest.fixture
def server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["valkey-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept" in line for line in process.stdout)
            yield process, f"redis://:secret@127.0.0.1:{port}?timeout_ms=30000"
        finally:
            process.kill()


def test_a_table_reads_and_writes_a_store(server):
    process, url = server
    with pytest.raises(ValueError, match="no header"):
        hotrow.Table(store=url, capacity=64)
    options = {"store": url, "capacity": 64, "row_size_in_bytes": 16, "value_dtype": "float32"}
    writer = hotrow.Table(writable=True, **options)
    reader = hotrow.Table(host_cache_size="1MiB", **options)
    keys = np.array([2**62, -7, 3])
    rows = np.arange(12, dtype=np.float32).reshape(3, 4)
    writer.update(keys, rows)
    writer.accumulate(keys, rows)
    with pytest.raises(ValueError, match="writable"):
        reader.update(keys, rows)

    np.testing.assert_array_equal(reader.find(keys), 2 * rows, strict=True)
    np.testing.assert_array_equal(reader.pool(keys), 2 * rows.sum(0))
    hits = np.zeros(1, np.int64)
    reader.find(np.array([4, 3]), hits=hits)
    assert hits[0] == 0b10
    with pytest.raises(hotrow.DataError, match="not in the source"):
        reader.find(np.array([4]))
    assert reader.stats()["tiers"]["source_misses"] == 2
    tickets = [reader.start_find(keys), reader.start_pool(keys), reader.start_find(np.array([4]))]
    np.testing.assert_array_equal(tickets[0].wait(), 2 * rows)
    np.testing.assert_array_equal(tickets[1].wait(), 2 * rows.sum(0))
    tickets[2].wait()
    with pytest.raises(hotrow.DataError, match="not in the source"):
        tickets[2].check()
    assert "secret" not in f"{reader} {reader.stats()} {reader.config}"

    process.kill()
    process.wait()
    with pytest.raises(hotrow.SourceError, match="refused"):
        reader.find(np.array([5]))


def set_header(url, *fields):
    command = ["valkey-cli", "-p", str(urlsplit(url).port), "hset", "hotrow:default", *fields]
    subprocess.run(command, check=True, capture_output=True)


def test_a_table_checks_the_header_at_the_start_and_later(server):
    _, url = server
    set_header(url, "version", "1", "row_bytes", "16", "value_dtype", "float32")
    table = hotrow.Table(store=url, capacity=64, writable=True)
    table.update(np.arange(2), np.full((2, 4), 3, np.float32))
    set_header(url, "value_dtype", "float16")
    with pytest.raises(hotrow.SourceError, match="float16"):
        table.find(np.arange(2))
    with pytest.raises(hotrow.SourceError, match="float16"):
        hotrow.Table(store=url, capacity=64, value_dtype="float32")
    set_header(url, "version", "2", "load_started", "1")
    with pytest.raises(hotrow.SourceError, match="incomplete"):
        hotrow.Table(store=url, capacity=64)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_get_right_and_fresh_rows(server):
    _, url = server
    options = {"capacity": 64, "row_size_in_bytes": 16, "value_dtype": "float32"}
    table = hotrow.Table(store=url, engine="cpu", writable=True, **options)
    rows = np.arange(20000, dtype=np.float32).reshape(-1, 4)
    table.update(np.arange(len(rows)), rows)
    fork = multiprocessing.get_context("fork")
    cached = fork.Barrier(5, timeout=60)
    done = threading.Event()
    outcomes = set()

    def finds_right_rows(random):
        keys = random.integers(1, len(rows), 50)
        return np.array_equal(table.find(keys), rows[keys])

    def keep_busy():
        random = default_rng(9)
        while not done.is_set():
            outcomes.add(finds_right_rows(random))

    def work(seed):
        random = default_rng(seed)
        assert all(finds_right_rows(random) for _ in range(100))
        for _ in range(5):
            table.find(np.array([0]))
        cached.wait()
        while table.find(np.array([0]))[0, 0] != -1:
            time.sleep(0.01)

    busy = threading.Thread(target=keep_busy)
    busy.start()
    workers = [fork.Process(target=work, args=(seed,), daemon=True) for seed in range(4)]
    try:
        for worker in workers:
            worker.start()
        cached.wait()
        table.update(np.array([0]), np.full((1, 4), -1, np.float32))
        for worker in workers:
            worker.join(60)
    finally:
        done.set()
        busy.join()
    assert [worker.exitcode for worker in workers] == [0] * 4
    assert outcomes == {True}
