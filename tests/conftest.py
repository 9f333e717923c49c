import importlib
import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.slow import is_slow

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Three convolutions learn the phantoms as well as the paper's five, with an eighth of the arithmetic.
SHORT_LUNG = {"epochs": 10, "epoch_size": 3200, "learning_rate": 1e-2, "k": 2, "convolutions": 3, "dropout": 0.1}
SHORT_BREAST = {"epochs": 12, "input_px": 64, "width": 0.25, "dense_units": 64, "learning_rate": 2e-3, "dropout": 0.1}


def pytest_itemcollected(item):
    if "real_data" in item.fixturenames:
        item.add_marker("real_data")
    if is_slow(item.path, item.originalname):
        item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LUNGILD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("REAL_DATA") or "absent").resolve()
    if not folder.is_dir():
        pytest.skip("REAL_DATA names no folder")
    return folder


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """`built_once(name, build)` is a folder that `build(folder)` has filled, once for all of pytest's processes."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent

    def folder_of(name, build):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.built").exists():
                build(root / name)
                (root / f"{name}.built").touch()
        return root / name

    return folder_of


@pytest.fixture(scope="session")
def lung_data(built_once):
    from lungild.phantom import write_phantoms

    return built_once("chests", lambda out: write_phantoms(out, patients=12, slices=3))


@pytest.fixture(scope="session")
def breast_data(built_once):
    from breastus.phantom import write_phantoms

    return built_once("lesions", lambda out: write_phantoms(out, patients=60))


@pytest.fixture(scope="session")
def lung_run(lung_data, built_once):
    from common.runs import Run
    from lungild import api

    return Run.open(built_once("lung-run", lambda out: api.train(lung_data, out, settings=SHORT_LUNG)))


@pytest.fixture(scope="session")
def breast_run(breast_data, built_once):
    from breastus import api
    from common.runs import Run

    changes = SHORT_BREAST | {"epochs": 25}
    return Run.open(
        built_once("breast-run", lambda out: api.cross_validate(breast_data, out, folds=2, settings=changes))
    )


@pytest.fixture
def command(capsys, monkeypatch):
    """Run a command in this process: its exit status, output and errors."""

    def run(application, *arguments):
        cli = importlib.import_module(f"{application}.cli")
        monkeypatch.setattr("sys.argv", [application, *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run
