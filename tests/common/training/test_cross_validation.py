import json
import resource
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest

from breastus import api
from common import files
from common.errors import InputError
from common.networks import graphs, model_files
from common.runs import Run
from common.runtime import keras
from tests.builders import BIN, manifest_of, saved, sets
from tests.conftest import SHORT_BREAST

# A constant rate and patience, so that the best score and the count of bad epochs must survive a kill too.
SETTINGS = SHORT_BREAST | {"schedule": "constant", "patience": 4, "epochs": 14}


def results(folder):
    run = Run.open(folder)
    return run.predictions.to_csv(), run.history.drop(columns="seconds").to_csv(), run.metrics


@pytest.fixture(scope="module")
def unbroken(breast_data, tmp_path_factory):
    return api.cross_validate(breast_data, tmp_path_factory.mktemp("unbroken"), folds=2, settings=SETTINGS, seed=3)


def wait_for(condition, process):
    deadline = time.monotonic() + 150
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def test_a_run_that_is_killed_three_ways_ends_as_an_unbroken_one(breast_data, unbroken, tmp_path):
    out = tmp_path / "run"
    line = [BIN / "breastus", "cv", breast_data, "--out", out, "--folds", "2", "--seed", "3", *sets(SETTINGS)]

    def start(**options):
        return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def epochs_done(fold):
        checkpoint = out / f".progress/{fold}/checkpoint.npz"
        return len(json.loads(str(np.load(checkpoint)["state"]))["history"]) if checkpoint.exists() else 0

    process = start()
    wait_for(lambda: epochs_done(1) >= 2, process)
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(InputError, match="in use by another process"):
        api.cross_validate(breast_data, out, folds=2, settings=SETTINGS, seed=3)
    process.kill()
    process.communicate()
    with pytest.raises(InputError, match="unfinished run with other seed"):
        api.cross_validate(breast_data, out, folds=2, settings=SETTINGS, seed=4)

    process = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)))  # a full disk
    errors = process.communicate()[1]
    assert process.returncode == 1 and "run the same command again" in errors and "Traceback" not in errors

    process = start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: epochs_done(2) >= 2, process)
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == 130 and "resuming after epoch" in errors
    assert all(row.startswith(("run, fold", "Stopped", "Note")) for row in errors.splitlines() if row), errors

    api.cross_validate(breast_data, out, folds=2, settings=SETTINGS, seed=3)
    assert results(out) == results(unbroken.folder)
    assert not [*out.rglob(".partial*"), *out.glob(".progress")]


def test_the_model_kept_is_the_best_epochs(unbroken, breast_data):
    from breastus.classifier.preparing import prepare
    from common.evaluation.metrics import log_loss

    (task,) = prepare(breast_data, [unbroken.recipe], None)
    validation = task.splits(2, 3)[0].validation
    model = graphs.with_temperature(model_files.load(unbroken.model_files[0]), 1)
    losses = unbroken.history.query("fold == '1'")["val_loss"]
    assert log_loss(task.samples.labels[validation], task.predict([model], validation)) == pytest.approx(
        losses.min(), rel=1e-3
    )


def test_a_finished_run_is_never_overwritten_unasked(unbroken, breast_data, tmp_path):
    out = shutil.copytree(unbroken.folder, tmp_path / "run")
    (out / "my-notes.txt").write_text("mine")
    before = files.digest(out)
    api.cross_validate(breast_data, out, folds=2, settings=SETTINGS, seed=3)
    with pytest.raises(InputError, match=r"other epochs \(14\)"):
        api.cross_validate(breast_data, out, folds=2, settings=SETTINGS | {"epochs": 1}, seed=3)
    relabelled = manifest_of(breast_data)
    relabelled.loc[:1, "label"] = "cyst"
    with pytest.raises(InputError, match="other data"):
        api.cross_validate(saved(relabelled, tmp_path / "data"), out, folds=2, settings=SETTINGS, seed=3)
    with pytest.raises(InputError, match="no run folder"):
        api.train(breast_data, tmp_path / "data")
    assert files.digest(out) == before
    api.train(breast_data, out, settings=SETTINGS | {"epochs": 1}, overwrite=True)
    assert (out / "my-notes.txt").exists() and (out / "model.keras").exists() and not (out / "fold-1").exists()


def test_a_nan_loss_stops_the_run(breast_data, tmp_path):
    with pytest.raises(InputError, match="NaN"):
        api.train(breast_data, tmp_path, settings=SETTINGS | {"learning_rate": 1e30, "optimizer": "sgd"})
    assert not (tmp_path / "metrics.json").exists()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    files.write_text(tmp_path / "a", "old")
    with pytest.raises(OSError), files.atomic(tmp_path / "a") as partial:
        partial.write_text("ne")
        raise OSError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_files_that_could_run_code_are_not_opened(tmp_path):
    keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x)]).save(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras", "a") as archive:
        archive.writestr(model_files.ABOUT, "{}")
    with pytest.raises(InputError, match="could run code"):
        model_files.load(tmp_path / "model.keras")
    np.savez(tmp_path / "prints.npz", codes=np.array([{}]))
    with pytest.raises(InputError, match="prints"):
        files.read_arrays(tmp_path / "prints.npz")


def test_models_open_in_plain_keras(lung_run, breast_run):
    script = """if True:
        import keras, numpy, sys
        lung, breast = map(keras.saving.load_model, sys.argv[1:])
        print(lung(numpy.full((1, 32, 32, 1), 20.0)).numpy().argmax(), breast.output.shape[1], "common" in sys.modules)
    """
    line = [sys.executable, "-I", "-c", script, lung_run.model_files[0], breast_run.model_files[0]]
    output = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert output.split() == [str(lung_run.classes.index("consolidation")), "4", "False"]


def test_a_cluster_that_loses_a_worker_gives_the_local_results(breast_data, unbroken, tmp_path):
    scheduler_file, out = tmp_path / "scheduler.json", tmp_path / "run"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    loopback += ["--scheduler-file", scheduler_file]
    logs = [tmp_path / f"worker{number}.log" for number in range(2)]
    started = [subprocess.Popen([BIN / "dask", "scheduler", "--port", "0", *loopback], stderr=subprocess.DEVNULL)]
    try:
        for log in logs:
            with log.open("w") as errors:
                worker = [BIN / "dask", "worker", "--nthreads", "1", "--no-nanny", *loopback]
                started.append(subprocess.Popen(worker, stderr=errors))
        wait_for(lambda: all("Registered to" in log.read_text() for log in logs), started[0])
        address = json.loads(scheduler_file.read_text())["address"]
        line = [BIN / "breastus", "cv", breast_data, "--out", out, "--folds", "2", "--seed", "3", *sets(SETTINGS)]
        started.append(client := subprocess.Popen([*line, "--cluster", address], stdout=subprocess.DEVNULL))
        wait_for(lambda: any("epoch 2," in log.read_text() for log in logs), client)
        victim = ["epoch 2," in log.read_text() for log in logs].index(True)
        started[1 + victim].kill()
        assert client.wait(150) == 0
    finally:
        for process in started:
            process.kill()
            process.wait()
    assert "resuming after epoch" in logs[1 - victim].read_text()
    assert results(out) == results(unbroken.folder)
