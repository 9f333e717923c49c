"""The GPUs are only names in CUDA_VISIBLE_DEVICES, and the jobs note what they saw."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from common import parallel
from common.errors import InputError

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_each_gpu_has_one_process_from_its_start_and_they_work_side_by_side(tmp_path):
    def job(number):
        (tmp_path / str(number)).touch()
        deadline = time.monotonic() + 30
        while not (tmp_path / "0").exists() or not (tmp_path / "1").exists():
            assert time.monotonic() < deadline, "the first two jobs did not run at the same time"
            time.sleep(0.01)
        print("chatter")
        at_start = psutil.Process().environ()  # not os.environ, which a worker could set after CUDA had read it
        return number, at_start["CUDA_VISIBLE_DEVICES"], os.getpid()

    results = dict(parallel.completed([partial(job, number) for number in range(6)]))
    assert {index: number for index, (number, _, _) in results.items()} == {number: number for number in range(6)}
    workers = {(gpu, pid) for _, gpu, pid in results.values()}
    assert sorted(gpu for gpu, _ in workers) == ["3", "5"]
    assert not any(alive(pid) for _, pid in workers)


def test_large_jobs_and_results_pass_the_pipes():
    blocks = [bytes([number]) * 3_000_000 for number in range(3)]
    assert dict(parallel.completed([partial(bytes, block) for block in blocks])) == dict(enumerate(blocks))


@pytest.mark.parametrize("error", [InputError("mend this"), OSError(28, "No space left on device", "a.npz")])
def test_an_error_comes_back_as_itself_and_stops_the_rest(error, tmp_path):
    def fail():
        raise error

    started = time.monotonic()
    with pytest.raises(type(error)) as raised:
        list(parallel.completed([fail, partial(time.sleep, 60), (tmp_path / "third").touch]))
    assert str(raised.value) == str(error)
    assert time.monotonic() - started < 50 and not (tmp_path / "third").exists()


def test_an_error_that_cannot_be_pickled_keeps_its_words():
    def fail():
        raise ValueError("out of memory", threading.Lock())

    with pytest.raises(RuntimeError, match=r"ValueError.*out of memory"):
        list(parallel.completed([fail, int]))


def test_a_worker_that_dies_is_reported():
    with pytest.raises(OSError, match="GPU 3 ended with status 7"):
        list(parallel.completed([partial(os._exit, 7), int]))


SCRIPT = """
import os, pathlib, signal, sys, time
from common import parallel

def job():
    pathlib.Path(f"job-{os.getpid()}-{time.monotonic_ns()}").touch()
    time.sleep(seconds)

seconds = float(sys.argv[1])
with open("starts", "a") as starts:
    starts.write("x")
if "exit" in sys.argv:
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # as the commands do
else:
    signal.signal(signal.SIGINT, signal.default_int_handler)
print(len(list(parallel.completed([job] * 4))))
"""


def start_script(folder, *arguments):
    (folder / "script.py").write_text(SCRIPT)
    line = [sys.executable, "script.py", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(line, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, process_group=0)


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    assert start_script(tmp_path, "0").communicate(timeout=30)[0] == "4\n"
    assert (tmp_path / "starts").read_text() == "x"


@pytest.mark.parametrize(
    ("send", "number", "handler"),
    [(os.kill, signal.SIGKILL, "exit"), (os.killpg, signal.SIGINT, "exit"), (os.killpg, signal.SIGINT, "raise")],
    ids=["kill", "Ctrl-C in a command", "Ctrl-C in a script"],
)
def test_workers_end_with_their_parent_and_start_nothing_more(send, number, handler, tmp_path):
    with start_script(tmp_path, "600", handler) as script:
        try:
            wait_for(lambda: len(list(tmp_path.glob("job-*"))) == 2)
            workers = [int(path.name.split("-")[1]) for path in tmp_path.glob("job-*")]
            send(script.pid, number)
            wait_for(lambda: not any(map(alive, [script.pid, *workers])))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGKILL)
    assert len(list(tmp_path.glob("job-*"))) == 2
