import numpy as np
import pandas as pd
import pytest

import breastus.api
import lungild.api
from breastus.classifier import region_task
from common import significance
from common.errors import InputError
from common.recipes import changed
from common.report.page import write_report
from common.runtime import keras
from common.training import loop
from common.training.task import BaselineTask
from tests.builders import manifest_of, saved, sets
from tests.conftest import SHORT_BREAST

APPLICATIONS = {"lungild": lungild.api.APPLICATION, "breastus": breastus.api.APPLICATION}
SMALL = {"lungild": {"batch_size": 4, "input_px": 64}, "breastus": {"batch_size": 4, "input_px": 64}}


def distinct_recipes():
    found = {}
    for name, application in APPLICATIONS.items():
        for study in application.studies.values():
            for row, recipe in study.recipes(application.recipes, "fast", SMALL[name], ()).items():
                found.setdefault(recipe, pytest.param(name, recipe, id=f"{name}-{row}"))
    return list(found.values())


@pytest.mark.parametrize(("name", "recipe"), distinct_recipes())
def test_every_row_builds_and_learns(name, recipe, lung_data, breast_data):
    # Pretrained weights are loaded in other tests; here nothing is downloaded.
    recipe = changed(recipe, {"weights": "", "batch_size": 4} | ({"input_px": 32} if recipe.network == "vgg16" else {}))
    (task,) = APPLICATIONS[name].prepare(lung_data if name == "lungild" else breast_data, [recipe], None)
    (split,) = task.splits(None, 0)
    if isinstance(task, BaselineTask):
        probabilities, chosen = task.classify(split, 0)
        assert (probabilities.argmax(axis=1) == task.samples.labels[split.test]).mean() > 0.7 and chosen
        return
    keras.backend.clear_session()
    model = task.network()
    before = model.trainable_weights[0].numpy()
    trainer = loop.trainer_of(model, recipe, 10)
    loss = trainer.train_on_batch(*next(task.feed(split, 0).batches(4, np.random.default_rng(0))))
    assert np.isfinite(loss) and not np.array_equal(before, model.trainable_weights[0].numpy())


def test_a_study_shares_splits_resumes_and_is_reported(command, lung_data, tmp_path):
    line = ["study", "networks", lung_data, "--out", tmp_path, "--folds", "1", *sets({"epochs": 1, "epoch_size": 320})]
    status, _, errors = command("lungild", *line, "--rows", "lenet,alexnet-pretrained")
    assert status == 0 and errors.index("estimated time") < errors.index("epoch 1")
    assert "alexnet-pretrained is not run" in errors
    trained = (tmp_path / "lenet/model.keras").stat().st_mtime_ns
    assert command("lungild", *line, "--rows", "lenet,proposed", "--set", "proposed.k=1")[0] == 0
    assert (tmp_path / "lenet/model.keras").stat().st_mtime_ns == trained

    table = pd.read_csv(tmp_path / "study.csv", index_col="row")
    assert table["status"][["lenet", "proposed", "li"]].tolist() == ["synthetic", "synthetic", "not run"]
    assert table.loc["li", "paper_f_avg"] == 0.6657
    assert table.loc["lenet", "scan_seconds"] > 0
    assert "mean" in command("lungild", "compare", tmp_path / "lenet", tmp_path / "proposed")[1]
    page = write_report([tmp_path], tmp_path / "report.html").read_text()
    assert "Table V" in page and "other data" in page and "<th>Paper: F_avg</th>" in page and "<td>136</td>" in page
    with pytest.raises(InputError, match="Did you mean 'lenet'"):
        lungild.api.study("networks", lung_data, tmp_path, rows=["lenett"])


@pytest.mark.parametrize("base", ["fast", "paper"])
def test_rows_share_splits_whatever_their_recipes(base, breast_data, tmp_path):
    table = manifest_of(breast_data)
    table.loc[:19, "label"] = "benign"
    application = breastus.api.APPLICATION
    chosen = application.studies["methods"].recipes(application.recipes, base, {}, ["features", "proposed", "best"])
    tasks = application.prepare(saved(table, tmp_path), list(chosen.values()), None)
    tested = [[task.samples.table["id"][split.test].tolist() for split in task.splits(3, 0)] for task in tasks]
    assert tested[0] == tested[1] == tested[2]


def test_rows_that_crop_differently_are_still_compared(breast_data, tmp_path):
    settings = {"proposed.network": "features", "proposed.margin": 1.5}
    study = breastus.api.study("methods", breast_data, tmp_path, rows=["features", "proposed"], settings=settings)
    p = significance.compare(study.runs["features"], study.runs["proposed"])["p"].iloc[-1]
    assert study.table.set_index("row").loc["features", "p_auc"] == pytest.approx(p) and p > 0.05


@pytest.mark.parametrize("classes", [[1, 3], [0, 1, 3]])
def test_an_svm_gives_its_own_decisions_as_graded_probabilities(classes):
    from sklearn.svm import SVC

    from common.training.baselines import scorer

    labels = np.repeat(classes, 50)
    features = np.random.default_rng(0).normal(labels[:, None], 0.3, (len(labels), 2))
    machine = SVC(decision_function_shape="ovo").fit(features, labels)
    probabilities = scorer(machine, features, 4)(np.arange(len(labels)))
    assert (probabilities.argmax(axis=1) == machine.predict(features)).all() and not probabilities[:, 2].any()
    assert np.allclose(probabilities.sum(axis=1), 1) and len(np.unique(probabilities[:, 1])) == len(labels)


def test_the_search_has_twelve_settings_and_chooses_on_validation(breast_data, tmp_path, monkeypatch):
    all_twelve = region_task.searched_recipes

    def a_hopeless_and_a_sound_one(recipe):
        assert len(set(all_twelve(recipe))) == 12
        return [changed(recipe, {"learning_rate": rate}) for rate in (1e-9, 3e-3)]

    monkeypatch.setattr(region_task, "searched_recipes", a_hopeless_and_a_sound_one)
    run = breastus.api.train(breast_data, tmp_path, settings=SHORT_BREAST | {"search": True, "epochs": 25})
    assert run.info["splits"][0]["chosen"] == {"learning_rate": 3e-3}
