import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHORT_LUNG = {"epochs": 4, "epoch_size": 1600, "learning_rate": 3e-3, "k": 2}
SHORT_BREAST = {"epochs": 12, "input_px": 64, "width": 0.25, "dense_units": 64, "learning_rate": 2e-3, "dropout": 0.1}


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
def lung_data(tmp_path_factory):
    from lungild.phantom import write_phantoms

    return write_phantoms(tmp_path_factory.mktemp("chests"), patients=12, slices=3)


@pytest.fixture(scope="session")
def breast_data(tmp_path_factory):
    from breastus.phantom import write_phantoms

    return write_phantoms(tmp_path_factory.mktemp("lesions"), patients=60)


@pytest.fixture(scope="session")
def lung_run(lung_data, tmp_path_factory):
    from lungild import api

    return api.train(
        lung_data, tmp_path_factory.mktemp("lung-run"), settings=SHORT_LUNG | {"epochs": 10, "epoch_size": 6400}
    )


@pytest.fixture(scope="session")
def breast_run(breast_data, tmp_path_factory):
    from breastus import api

    settings = SHORT_BREAST | {"outline": True, "epochs": 25}
    return api.cross_validate(breast_data, tmp_path_factory.mktemp("breast-run"), folds=2, settings=settings)


@pytest.fixture
def command(capsys, monkeypatch):
    """Run a command in this process: its exit status, output and errors."""

    def run(application, *arguments):
        cli = __import__(f"{application}.cli", fromlist=["main"])
        monkeypatch.setattr("sys.argv", [application, *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run
