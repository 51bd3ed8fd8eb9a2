"""Weights that are mapped from a file, which other tables and processes also write."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch

import hotrow
from hotrow._weights import Weights
from hotrow.torch import CachedEmbedding

ROWS = np.arange(80_000, dtype=np.float32).reshape(10_000, 8)
ALL = np.arange(len(ROWS))


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    return tmp_path / "rows.npy"


@pytest.fixture(params=["cpu", "as for a gpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def table_of(request, monkeypatch):
    """The second runs the cpu engine over the mappings that the gpu engine would get."""
    if request.param == "as for a gpu":
        monkeypatch.setattr(
            "hotrow._lifetime.Weights",
            lambda rows, writable, gpu: Weights(rows, writable=writable, gpu=0),
        )
    engine = "gpu" if request.param == "gpu" else "cpu"
    return lambda weights, **options: hotrow.Table(weights, capacity=64, engine=engine, **options)


def fill(table, key, value):
    table.update(np.array([key]), np.full((1, 8), value, np.float32))


def first_of(table, *keys):
    return table.find(np.array(keys))[:, 0].tolist()


def run(program, path):
    opening = "import sys, numpy as np, hotrow; path = sys.argv[1]; one = np.ones((1, 8), 'f4')\n"
    command = [sys.executable, "-c", opening + program, path]
    return subprocess.run(command, timeout=120, check=False).returncode


def bytes_written():
    with open("/proc/self/io") as counts:
        return int(dict(line.split(": ") for line in counts)["wchar"])


def private_kib(address):
    with open("/proc/self/smaps") as lines:
        for name, value, *_ in map(str.split, lines):
            if "-" in name:
                first, end = (int(border, 16) for border in name.split("-"))
            elif name == "Anonymous:" and first <= address < end:
                return int(value)


@pytest.mark.parametrize("mode", [None, "r", "c"])
def test_only_flush_changes_a_mapped_file(path, table_of, mode):
    part = np.s_[:, :] if mode is None else np.s_[10::2, 2:5]
    source = path if mode is None else np.load(path, mmap_mode=mode)[part]
    assert first_of(table_of(source), 5) == [ROWS[part][5, 0]]
    table = table_of(source, writable=True, sparse_ids=ALL[: len(ROWS[part])] + 100)
    table.accumulate(np.array([105, 106, 105]), np.ones((3, table.width), np.float32))
    np.testing.assert_array_equal(np.load(path), ROWS)
    table.flush()
    expected = ROWS.copy()
    expected[part][5:7] += [[2], [1]]
    np.testing.assert_array_equal(np.load(path), expected)
    assert os.listdir(path.parent) == ["rows.npy"]


def test_flush_writes_only_what_changed(path, table_of):
    table = table_of(path, writable=True)
    table.update(ALL, ROWS)
    fill(table, 77, -1)
    before = bytes_written()
    table.flush()
    table.flush()
    assert bytes_written() - before < 256
    assert np.load(path)[77, 0] == -1


def test_updates_over_a_writable_memmap_are_in_its_file(path, table_of):
    mapped = np.load(path, mmap_mode="r+")
    table, other, reader = (table_of(mapped, writable=flag) for flag in (True, True, False))
    assert first_of(other, 5, 6) == first_of(reader, 5, 6) == [40, 48]
    fill(table, 5, -1)
    assert first_of(other, 5) == first_of(reader, 5) == [mapped[5, 0]] == [-1]
    mapped[6] = -2
    other.refresh()
    assert first_of(other, 6) == [-2]
    mapped.flush()
    assert np.load(path)[5:7, 0].tolist() == [-1, -2]


def test_two_processes_that_flush_in_turn_keep_both_rows(path, table_of):
    table, reader = table_of(path, writable=True), table_of(path)
    fill(table, 1, -1)
    assert first_of(table, 2) == first_of(reader, 2) == [16]
    program = "t = hotrow.Table(path, capacity=16, writable=True, engine='cpu')\n"
    assert run(program + "t.update(np.array([2]), one); t.flush()", path) == 0
    table.flush()
    assert np.load(path)[:4, 0].tolist() == [0, -1, 1, 24]
    assert first_of(table, 1, 2) == first_of(reader, 1, 2) == [-1, 1]


def test_tables_follow_a_file_that_is_changed_in_place(path, table_of):
    writer, reader = table_of(path, writable=True), table_of(path)
    fill(writer, 1, -1)
    assert first_of(writer, 2) == first_of(reader, 2) == [16]
    time.sleep(0.05)  # For a later time stamp on the file.
    np.load(path, mmap_mode="r+")[1:3] = 7
    time.sleep(0.1)
    assert first_of(reader, 1, 2) == [7, 7]
    assert first_of(writer, 1, 2) == [-1, 7]


def test_any_turns_of_several_writers_agree_with_a_model(path, table_of):
    random = np.random.default_rng(5)
    tables = [table_of(path, writable=True) for _ in range(3)]
    stored, unflushed = ROWS[:, 0].copy(), [{} for _ in tables]
    keys = np.r_[2030:2060, 9990:10_000]
    for step in range(150):
        index = random.integers(len(tables))
        if random.random() < 0.2:
            tables[index].flush()
            stored[list(unflushed[index])] = list(unflushed[index].values())
            unflushed[index] = {}
        else:
            key = random.choice(keys)
            fill(tables[index], key, -step)
            unflushed[index][key] = -step
        for table, own in zip(tables, unflushed, strict=True):
            assert first_of(table, *keys) == [own.get(key, stored[key]) for key in keys]
    np.testing.assert_array_equal(np.load(path)[:, 0], stored)


def test_a_flush_that_is_killed_is_finished_by_the_next_open(path, table_of):
    # The limit on a file's size lets the log and the first row through, and kills at the last.
    program = f"""
import resource, signal
t = hotrow.Table(path, capacity=16, writable=True, engine='cpu')
t.update(np.array([0, 9999]), one.repeat(2, 0))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit({resource.RLIMIT_CORE}, (0, 0))
resource.setrlimit({resource.RLIMIT_FSIZE}, (4096, 4096))
t.flush()"""
    assert run(program, path) == -signal.SIGXFSZ
    assert np.load(path)[[0, -1], 0].tolist() == [1, ROWS[-1, 0]]
    assert first_of(table_of(path), 0, 9999) == [1, 1]
    assert os.listdir(path.parent) == ["rows.npy"]

    np.save(path, ROWS)
    assert run(program, path) == -signal.SIGXFSZ
    np.save(path, ROWS)
    np.testing.assert_array_equal(table_of(path).find(ALL), ROWS)


@pytest.mark.parametrize("mode", [None, "r", "r+", "c"])
@pytest.mark.parametrize("writable", [False, True])
@pytest.mark.parametrize(
    "spoil", [lambda path: np.save(path, -ROWS), lambda path: os.truncate(path, 5000)]
)
def test_a_file_that_is_overwritten_gives_an_error(path, table_of, mode, writable, spoil):
    table = table_of(path if mode is None else np.load(path, mmap_mode=mode), writable=writable)
    calls = [lambda: table.find(ALL), table.wait, table.refresh]
    if writable:
        fill(table, 1, -1)
        calls += [lambda: fill(table, 2, 0), table.flush]
    spoil(path)
    contents = path.read_bytes()
    for call in calls:
        with pytest.raises(OSError, match=r"rows\.npy was overwritten"):
            call()
    assert path.read_bytes() == contents


def test_lookups_beside_np_save_give_one_version_or_an_error(path, table_of):
    for version in range(1, 20):
        table = table_of(path)
        saver = threading.Timer(version / 5000, np.save, (path, ROWS + version))
        saver.start()
        with pytest.raises(OSError, match=r"rows\.npy"):
            while True:
                assert (table.find(ALL[::-1].copy()) == ROWS[::-1] + (version - 1)).all()
        saver.join()


def test_other_bus_errors_still_end_the_process(path):
    program = """
import os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
rows = np.load(path, mmap_mode='r')
t = hotrow.Table(rows, capacity=16, engine='cpu')
os.truncate(path, 0)
rows.sum()"""
    assert run(program, path) == -signal.SIGBUS


@pytest.mark.parametrize("mode", [None, "r+"])
def test_a_replaced_file_stays_readable_and_refuses_a_flush(path, table_of, mode):
    source = path if mode is None else np.load(path, mmap_mode=mode)
    table = table_of(source, writable=True)
    fill(table, 0, -1)
    np.save(path.with_name("new.npy"), -ROWS)
    os.replace(path.with_name("new.npy"), path)
    assert first_of(table, 0, 9999) == [-1, ROWS[-1, 0]]
    with pytest.raises(OSError, match=r"rows\.npy, which was replaced"):
        table.flush()
    if mode:
        with pytest.raises(ValueError, match=r"rows\.npy, which is no longer there"):
            table_of(source, writable=True)
    np.testing.assert_array_equal(np.load(path), -ROWS)


def test_writes_in_place_are_flushed_but_never_undo_another_writer(path, device):
    one, two = (CachedEmbedding(path, capacity=64, writable=True, device=device) for _ in range(2))
    one.weight[1] = -1
    two.weight[2] = -2
    one.flush()
    with pytest.raises(OSError, match="another writer"):
        two.flush()
    assert two(torch.tensor([2], device=device))[0, 0] == -2
    assert np.load(path)[1:3, 0].tolist() == [-1, 16]


def test_a_mapped_checkpoint_stays_shared_until_it_is_written(tmp_path, table_of):
    torch.save({"rows": torch.from_numpy(ROWS)}, tmp_path / "model.pt")
    rows, same = (torch.load(tmp_path / "model.pt", mmap=True)["rows"] for _ in range(2))
    table, other = table_of(rows), table_of(same)
    np.testing.assert_array_equal(table.find(ALL), ROWS)
    assert private_kib(rows.data_ptr()) == 0
    assert private_kib(table._weights["default"].backing.data_ptr()) == 0

    rows[3] = -1
    assert first_of(table, 3) == first_of(table_of(rows), 3) == [-1]
    assert first_of(other, 3) == [24]
    fill(table_of(same, writable=True), 3, -2)
    assert first_of(other, 3) == [-2]

    torch.save({"rows": torch.zeros(1)}, tmp_path / "model.pt")
    with pytest.raises(OSError, match=r"model\.pt was overwritten"):
        table.find(ALL)


@pytest.mark.gpu
@pytest.mark.parametrize("as_array", [False, True])
def test_a_tensor_of_which_a_part_is_borrowed_still_goes_to_the_gpu(as_array):
    rows = torch.randn(100_000, 16)
    parts = [rows[:50_000], rows[70_000:80_000]]
    tables = [hotrow.Table(part.numpy() if as_array else part, capacity=64) for part in parts]
    assert torch.equal(rows.cuda().cpu(), rows)
    del tables[0]
    assert torch.equal(rows.cuda().cpu(), rows)
    assert torch.equal(tables[0].find(torch.tensor([1])), rows[70_001:70_002])
