import json
import signal
import subprocess
import sys

import pytest

PRELUDE = """
import os, signal, subprocess, sys, time, numpy, hotrow
os.chdir(sys.argv[1])
weights = numpy.arange(800, dtype="float32").reshape(100, 8)
table = hotrow.Table(weights, capacity=16, engine=sys.argv[2])
"""


def run_script(body, folder, engine="cpu"):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + body, folder, engine]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def replayed_keys(path):
    command = ["hotrow", "replay", path, "--engine", "cpu", "--verify", "--json"]
    return json.loads(subprocess.check_output(command))["keys"]


@pytest.mark.parametrize("engine", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_children_leave_the_server_and_the_recording_to_their_parent(tmp_path, engine):
    script = """
server, recording = table.serve("socket"), table.record("trace")
for closes in (False, True):
    table.find(numpy.arange(5))
    if os.fork() == 0:
        signal.alarm(60)
        if table.engine == "cpu":
            assert (table.find(numpy.arange(7)) == weights[:7]).all()
        if closes:
            recording.stop()
            server.close()
        sys.exit()
    assert os.wait()[1] == 0
    subprocess.check_output(["hotrow", "admin", "--socket", "socket", "stats"])
table.find(numpy.arange(3))
"""
    result = run_script(script, tmp_path, engine)
    assert (result.returncode, result.stderr) == (0, "")
    assert replayed_keys(tmp_path / "trace") == 13


def test_a_recording_survives_sigterm(tmp_path):
    script = """
table.record("trace")
table.find(numpy.arange(5))
while b'"keys": 5,' not in subprocess.run(["hotrow", "inspect", "trace", "--json"],
                                          capture_output=True).stdout:
    time.sleep(0.05)
os.kill(os.getpid(), signal.SIGTERM)
"""
    assert run_script(script, tmp_path).returncode == -signal.SIGTERM
    assert replayed_keys(tmp_path / "trace") == 5


def test_tcp_clients_write_files_in_tcp_folder(tmp_path):
    script = """
os.mkdir("shared")
server = table.serve("socket", tcp="127.0.0.1:0", token="s" * 32, tcp_folder="shared")
admin = ["hotrow", "admin", "--tcp", f"127.0.0.1:{server.tcp_port}", "save"]
environment = {**os.environ, "HOTROW_TOKEN": "s" * 32}
subprocess.run([*admin, "keys"], env=environment, check=True)
"""
    result = run_script(script, tmp_path)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "shared/keys").exists() and not (tmp_path / "keys").exists()
