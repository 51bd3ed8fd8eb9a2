import copy
import gc
import json
import shutil
import socket
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import torch

import hotrow

ROWS = np.arange(8000, dtype=np.float32).reshape(1000, 8)
KEYS = np.array([3, 999, 3, 0])


def table_of(weights=ROWS, **options):
    return hotrow.Table(weights, **{"capacity": 64, **options})


@pytest.mark.parametrize("engine", ["cpu", "reference", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("key_type", [np.int32, np.int64])
def test_numpy_lookups_learn(engine, key_type):
    table = table_of(engine=engine)
    keys = KEYS.astype(key_type).reshape(2, 2)
    for _ in range(2):
        np.testing.assert_array_equal(table.find(keys), ROWS[keys], strict=True)
    stats = table.stats()
    assert (stats["hits"], stats["misses"], stats["fetched_rows"]) == (4, 4, 3)
    assert sorted(table.keys()) == [0, 3, 999]
    assert table.find(keys[:0]).shape == (0, 2, 8)


def test_results_follow_the_keys_and_fill_a_strided_out(device):
    table = table_of()
    keys = torch.tensor(KEYS, device=device)
    assert table.find(keys).device == keys.device
    wide = torch.full((4, 11), -1.0, device=device)
    table.find(keys, out=wide[:, 2:10])
    np.testing.assert_array_equal(wide[:, 2:10].cpu(), ROWS[KEYS])
    assert (wide[:, :2] == -1).all() and (wide[:, 10] == -1).all()


def test_pooling():
    table = table_of()
    np.testing.assert_array_equal(
        table.pool(KEYS.reshape(2, 2)), ROWS[KEYS].reshape(2, 2, 8).sum(1)
    )
    weights = np.array([1, 3, 2, 2], np.float16)
    means = table.pool(KEYS, np.array([0, 2, 2, 4]), mode="mean", weights=weights)
    expected = [(ROWS[3] + 3 * ROWS[999]) / 4, np.zeros(8), (ROWS[3] + ROWS[0]) / 2]
    np.testing.assert_array_equal(means, expected)
    halves = table.pool(KEYS, mode="concatenate", dtype="float16")
    np.testing.assert_array_equal(halves, ROWS[KEYS].astype(np.float16), strict=True)


def test_a_cache_without_weights():
    table = hotrow.Table(capacity=16, row_size_in_bytes=32, value_dtype="float32")
    keys = np.array([-5, 2**62, 7])
    table.insert(keys[:2], ROWS[1:3])
    table.accumulate(keys[:1], np.ones((1, 8), np.float16))
    hits = np.zeros(1, np.uint64)
    np.testing.assert_array_equal(table.find(keys, hits=hits), [ROWS[1] + 1, ROWS[2], np.zeros(8)])
    assert hits[0] == 0b011
    table.erase(keys[:1])
    assert table.peek(keys)[1][0] == 0b010

    evicted = np.zeros(16, np.int64)
    table.insert(np.arange(16), ROWS[:16], evicted_ids=evicted)
    assert evicted[evicted != -1].tolist() == [2**62]
    table.clear()
    assert table.stats()["resident_rows"] == 0


def test_several_tables_and_sparse_ids():
    ids = np.arange(10) * 10**12
    table = table_of({"dense": ROWS, "sparse": -ROWS[:10]}, sparse_ids={"sparse": ids})
    table.insert(ids[4:5], keys_per_table=[0, 1])
    rows = table.find(np.array([4, ids[4]]), keys_per_table=[1, 1])
    np.testing.assert_array_equal(rows, [ROWS[4], -ROWS[4]])
    assert table.stats()["tables"]["sparse"]["hits"] == 1
    assert table.keys("sparse").tolist() == [ids[4]]
    with pytest.raises(ValueError, match="keys_per_table"):
        table.find(KEYS)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.find([1, 2]), TypeError, "keys must be a PyTorch, CuPy or NumPy array"),
        (lambda t: t.find(KEYS.astype(np.uint8)), TypeError, "int32 or int64, not uint8"),
        (lambda t: t.find(torch.zeros(2)), TypeError, "int32 or int64, not float32"),
        (lambda t: t.find(KEYS.astype(">i8")), TypeError, "byte order"),
        (lambda t: t.find(KEYS[::2]), ValueError, "keys has a stride"),
        (lambda t: t.find(KEYS[::-1]), ValueError, "keys has a stride"),
        (lambda t: t.find(torch.tensor([1]).expand(3)), ValueError, "keys has a stride"),
        (lambda t: t.find(KEYS.reshape(2, 2).T), ValueError, "keys has a stride"),
        (
            lambda t: t.find(torch.tensor(KEYS, device="meta")),
            (ValueError, BufferError, RuntimeError),
            "meta|device",
        ),
        (lambda t: t.find(KEYS, out=np.zeros((4, 4))), TypeError, "float32, not float64"),
        (lambda t: t.find(KEYS, out=torch.zeros(5, 8)), ValueError, "5 rows, but 4"),
        (lambda t: t.find(KEYS, out=torch.zeros(4, 7)), ValueError, "28 bytes, but 32"),
        (lambda t: t.find(KEYS, out=torch.zeros(8, 4).T), ValueError, "within a row"),
        (lambda t: t.find(KEYS, out=read_only(ROWS[:4].copy())), ValueError, "out is read-only"),
        (lambda t: t.find(np.array([0, 1000])), IndexError, "key 1000 at position 1"),
        (lambda t: t.pool(KEYS, np.array([0, 3, 1, 4])), hotrow.DataError, "offset 1"),
        (lambda t: t.pool(KEYS, KEYS[:0]), ValueError, "offsets must have"),
        (lambda t: t.pool(KEYS, mode="max"), ValueError, "not 'max'"),
        (lambda t: t.pool(KEYS, weights=torch.ones(5)), ValueError, "5 entries"),
        (lambda t: t.pool(KEYS, out=torch.zeros(2, 8)), ValueError, "out has the shape"),
        (lambda t: t.update(KEYS, ROWS[:4]), ValueError, "read-only; pass writable=True"),
        (lambda t: t.set_heuristic("adaptiv"), ValueError, "adaptive"),
        (lambda t: table_of(cache_sise=1), ValueError, "cache_size"),
        (lambda t: table_of(ROWS[0]), ValueError, "2 axes"),
        (lambda t: table_of(np.asfortranarray(ROWS)), ValueError, "within a row"),
        (lambda t: table_of(value_dtype="float16"), TypeError, "must be float16, not float32"),
        (lambda t: table_of(read_only(ROWS.copy()), writable=True), ValueError, "read-only"),
        (lambda t: table_of("missing.npy"), FileNotFoundError, "missing.npy"),
    ],
)
def test_bad_arguments_are_named_and_leave_the_table_usable(call, error, message):
    table = table_of()
    with pytest.raises(error, match=message):
        call(table)
    np.testing.assert_array_equal(table.find(KEYS), ROWS[KEYS])


def test_settings_override_a_config_file(tmp_path):
    (tmp_path / "cache.yaml").write_text("capacity: 32\nseed: 7\nheuristic: {kind: never}\n")
    table = hotrow.Table(ROWS, config=tmp_path / "cache.yaml", cache_size="50%")
    assert (table.config["cache_size"], table.config["seed"]) == (ROWS.nbytes // 2, 7)
    table.find(KEYS)
    assert len(table.keys()) == 0
    table.set_heuristic("adaptive", half_life=4)
    table.find(KEYS)
    assert (len(table.keys()), table.stats()["half_life"]) == (3, 4)


def test_weights_are_borrowed_for_as_long_as_the_table_lives():
    weights = ROWS.copy()
    alive = weakref.ref(weights)
    table = table_of(weights, writable=True)
    table.update(KEYS[:1], np.zeros((1, 8), np.float32))
    assert not weights[3].any()
    del weights
    gc.collect()
    np.testing.assert_array_equal(table.find(KEYS[1:2]), ROWS[999:])
    del table
    assert alive() is None


def test_threads_see_whole_rows(device):
    table = table_of(np.zeros((64, 128), np.float32), writable=True)
    torn = []

    def work(version):
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            keys = torch.arange(64, device=device)
            for _ in range(100):
                table.update(keys, torch.full((64, 128), version, device=device))
                rows = table.find(keys)
                torn.append(bool((rows != rows[:, :1]).any()))

    threads = [threading.Thread(target=work, args=(float(n),)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert torn == [False] * 400


def test_a_lookup_releases_the_gil():
    table = table_of()
    keys = np.arange(1 << 21) % 1000
    out = np.full((len(keys), 8), -1, np.float32)
    seen_half_done = False
    for _ in range(20):
        out[0] = out[-1] = -1
        thread = threading.Thread(target=table.find, args=(keys,), kwargs={"out": out})
        thread.start()
        while thread.is_alive() and not seen_half_done:
            seen_half_done = out[0, 1] != -1 and out[-1, 1] == -1
        thread.join()
        if seen_half_done:
            break
    assert seen_half_done


def test_save_and_load(tmp_path):
    table = table_of()
    table.find(KEYS)
    assert table.save(tmp_path / "warm")["keys"] == 3
    with pytest.raises(ValueError, match="warm"):
        table.save(tmp_path / "warm")
    restarted = table_of()
    assert restarted.load(tmp_path / "warm")["loaded"] == 3
    np.testing.assert_array_equal(restarted.peek(KEYS)[0], ROWS[KEYS])


def test_a_recording_is_finished_at_exit(tmp_path):
    script = """
import sys, numpy, hotrow
table = hotrow.Table(numpy.zeros((100, 8), "float32"), capacity=16)
with table.record(sys.argv[1] + "/first"):
    table.find(numpy.arange(5))
table.record(sys.argv[1] + "/second")
table.find(numpy.arange(7))
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]
    if not shutil.which("hotrow"):
        pytest.skip("the hotrow command is not on PATH")
    for name, keys in [("first", 5), ("second", 7)]:
        report = subprocess.check_output(["hotrow", "inspect", tmp_path / name, "--json"])
        assert json.loads(report)["keys"] == keys


def test_the_admin_socket_changes_the_table(tmp_path):
    table = table_of()
    path = tmp_path / "admin.sock"
    with table.serve(path), socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        client.sendall(b"set heuristic.kind never\n")
        assert json.loads(client.makefile().readline())["ok"]
    assert table.config["heuristic"]["kind"] == "never"
    assert not path.exists()

    table.serve(path)
    assert path.exists()
    del table
    assert not path.exists()


def test_names_in_messages_are_printable(weights, tmp_path):
    name = "a\x1b[2J\nb"
    table = hotrow.Table({name: weights}, capacity=64, engine="cpu")
    with pytest.raises(hotrow.DataError) as bad_key:
        table.find(np.array([1000]))
    with pytest.raises(ValueError) as no_rows:
        hotrow.Table({name: weights[:0]}, capacity=64)
    with pytest.raises((ValueError, OSError)) as no_folder:
        table.save(tmp_path / name / "keys")
    for raised in (bad_key, no_rows, no_folder):
        assert str(raised.value).isprintable() and "a\\u001b[2J" in str(raised.value)
    assert bad_key.value.table == name


def test_a_copy_takes_scratch_memory_as_its_original_does(weights):
    for settings in ({}, {"max_batch": 65536}):
        table = copy.deepcopy(hotrow.Table(weights, capacity=64, **settings))
        assert table._core.scratch_on_demand == (not settings)
