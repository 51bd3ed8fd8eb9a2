import runpy
import subprocess
import sys

import pytest

SMALL = "--table-size 1MiB --batches 12 --timed 4 --batch 500 --warm-batch 4096"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(words):
        monkeypatch.setattr(sys, "argv", ["benchmark.py", *f"{SMALL} {words}".split()])
        runpy.run_path("libcache/python/benchmark.py", run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_corners_give_right_rows(run, device):
    corners = [
        "alpha=0",
        "alpha=10,bag=32",
        "alpha=1,row-bytes=36,key-bits=32,keys-in=host",
        "batch=1,keys-in=pinned,table-size=2MiB",
        "bag=32,ragged,dtype=float16,key-bits=32,keys-in=pinned",
        "bag=32,ragged,dtype=int8,row-bytes=136,keys-in=host",
        "bag=32,ragged,dtype=int4,row-bytes=68",
    ]
    lines = run(f"--device {device} --alone {' '.join(corners)}")
    assert [line.split(":")[0] for line in lines if "rows right" in line] == corners
    uniform, one_key = (float(line.split("hit rate ")[1].split("%")[0]) for line in lines[:2])
    assert uniform < 15 and one_key > 99


def test_as_a_script_it_times_pytorch_too(device):
    words = f"libcache/python/benchmark.py {SMALL} --device {device} row-bytes=16,bag=8,ragged"
    printed = subprocess.check_output([sys.executable, *words.split()], text=True)
    assert "PyTorch with the table in host memory" in printed


def test_a_bad_corner_is_refused_before_any_runs(run, capsys):
    with pytest.raises(SystemExit):
        run("alpha=0 ragged")
    printed = capsys.readouterr()
    assert not printed.out and "ragged needs bag" in printed.err


def test_the_cases_inside_a_model_give_right_rows(device):
    words = f"{SMALL} --device {device} --rounds 1 --model-width 8 --idle-seconds 0.01".split()
    command = [sys.executable, "libcache/python/benchmark_model.py", *words]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert len(lines) == 9 and all("rows right" in line for line in lines)
    assert lines[0].startswith("beside-short: ") and "x PyTorch's" in lines[0]
