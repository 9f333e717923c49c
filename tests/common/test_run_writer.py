"""What a run folder may replace. The hand-crafted features stand in for a network, as they fit in a moment."""

import shutil

import pytest

from breastus import api
from common.errors import InputError
from common.files import digest
from common.runs import Run
from tests.builders import manifest_of, saved

FEATURES = {"network": "features"}


@pytest.fixture(scope="module")
def few(breast_data):
    return manifest_of(breast_data).head(40)


@pytest.fixture(scope="module")
def data(few, tmp_path_factory):
    return saved(few, tmp_path_factory.mktemp("few"))


@pytest.fixture(scope="module")
def finished(data, tmp_path_factory):
    return api.train(data, tmp_path_factory.mktemp("finished"), settings=FEATURES)


@pytest.mark.parametrize("record", ['{"tool": "other"}', '{"format": 1}', "[1]", "not JSON"])
def test_another_tools_folder_is_left_alone(data, tmp_path, record):
    for name in ("model.keras", "history.csv", "predictions.csv"):
        (tmp_path / name).write_text("theirs")
    (tmp_path / "run.json").write_text(record)
    before = digest(tmp_path)
    with pytest.raises(InputError, match="is no run folder"):
        api.train(data, tmp_path, settings=FEATURES)
    assert digest(tmp_path) == before


@pytest.mark.parametrize("lost", ["metrics.json", "predictions.csv", "pictures.npz", "prints.npz", "model-card.md"])
def test_a_run_that_has_lost_a_file_is_neither_emptied_nor_called_finished(data, finished, tmp_path, lost):
    out = shutil.copytree(finished, tmp_path / "run")
    (out / lost).unlink()
    before = digest(out)
    with pytest.raises(InputError, match=f"has lost {lost}"):
        api.train(data, out, settings=FEATURES)
    with pytest.raises(InputError, match="other seed"):
        api.train(data, out, settings=FEATURES, seed=1)
    assert digest(out) == before
    assert api.train(data, out, settings=FEATURES, overwrite=True).metrics == finished.metrics


def test_a_manifest_is_never_replaced_by_a_runs_table(few, tmp_path):
    few.to_csv(tmp_path / "predictions.csv", index=False)
    with pytest.raises(InputError, match="is the input"):
        api.train(tmp_path / "predictions.csv", tmp_path, settings=FEATURES, overwrite=True)


def test_a_study_leaves_a_foreign_table_alone(data, tmp_path):
    (tmp_path / "study.csv").write_text("theirs")
    with pytest.raises(InputError, match="no record of the study methods"):
        api.study("methods", data, tmp_path, rows="features")
    assert (tmp_path / "study.csv").read_text() == "theirs"


def test_a_changed_pathology_column_makes_another_run(few, tmp_path):
    table = few.assign(label=["alpha", "alpha", "beta", "beta"] * 10)
    for folder, sides in (("first", ("benign", "malignant")), ("second", ("malignant", "benign"))):
        saved(
            table.assign(pathology=table["label"].map(dict(zip(("alpha", "beta"), sides, strict=True)))),
            tmp_path / folder,
        )
    api.train(tmp_path / "first", tmp_path / "run", settings=FEATURES)
    with pytest.raises(InputError, match="other positive classes"):
        api.train(tmp_path / "second", tmp_path / "run", settings=FEATURES)


@pytest.mark.parametrize("rows", [[0, 2, 4], [0, 1, 2, 3, 4, 5], [0, 2, 4, 6]])
def test_a_handful_of_patients_gets_a_message(few, tmp_path, rows):
    with pytest.raises(InputError, match="too few patients"):
        api.train(saved(few.iloc[rows], tmp_path / "data"), tmp_path / "run", settings=FEATURES)


def test_a_run_stands_for_its_folder_and_other_types_are_refused(data, finished):
    assert Run.open(finished) == finished
    for call in (
        lambda: Run.open(None),
        lambda: api.load([data]),
        lambda: api.train(data, 3),
        lambda: api.train(data, "unused", seed="1"),
        lambda: api.cross_validate(data, "unused", folds=2.5),
        lambda: api.load(data, settings=["epochs=1"]),
    ):
        with pytest.raises(InputError, match="must be"):
            call()


def test_a_single_split_by_device_does_not_claim_every_device(data, tmp_path):
    run = api.train(data, tmp_path, settings=FEATURES | {"fold_by": "device"})
    card = (tmp_path / "model-card.md").read_text()
    assert set(run.predictions["device"]) == {"A"}
    assert "patients with device A were held out" in card and "in turn" not in card
