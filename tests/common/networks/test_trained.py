import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from breastus import api
from breastus.phantom import write_phantoms
from breastus.recipes import BreastRecipe
from common.errors import InputError
from common.networks.trained import TrainedModel
from lungild.recipes import LungRecipe


def test_a_model_file_stands_alone_and_knows_its_training_images(breast_run, breast_data, tmp_path):
    file = shutil.copy(breast_run.model_files[0], tmp_path / "shared.keras")
    model = TrainedModel.open(file, BreastRecipe)
    assert (model.classes, model.recipe, model.synthetic) == (breast_run.classes, breast_run.recipe, True)
    with zipfile.ZipFile(file) as archive:
        assert not any(b"phantom0" in archive.read(name) for name in archive.namelist())
    with pytest.raises(InputError, match="was trained on the images in rows"):
        api.evaluate(file, breast_data, tmp_path / "seen")
    run = api.evaluate(file, write_phantoms(tmp_path / "new", patients=8, seed=5), tmp_path / "unseen")
    assert run.metrics["auc"] > 0.8 and run.metrics["operating_point"]["threshold"] == model.threshold
    with pytest.raises(InputError, match="is a breastus model"):
        TrainedModel.open(file, LungRecipe)


def test_a_cross_validations_threshold_comes_from_its_pooled_predictions(breast_run):
    cancers = breast_run.predictions.query("truth in ('invasive', 'noninvasive')")
    likelihoods = cancers["p_invasive"] + cancers["p_noninvasive"]
    threshold = TrainedModel.open(breast_run, BreastRecipe).threshold
    assert threshold == pytest.approx(np.quantile(likelihoods, 0.05, method="weibull"))
    assert breast_run.metrics["operating_point"]["set_on"] == "out-of-fold predictions"


def test_a_lost_or_foreign_model_is_named(breast_run, tmp_path):
    folder = shutil.copytree(breast_run, tmp_path / "run")
    (folder / "fold-2/model.keras").unlink()
    with pytest.raises(InputError, match=r"has lost fold-2/model\.keras"):
        TrainedModel.open(folder, BreastRecipe)
    zipfile.ZipFile(tmp_path / "other.keras", "w").close()
    with pytest.raises(InputError, match="no model of ours"):
        TrainedModel.open(tmp_path / "other.keras", BreastRecipe)


def test_predicting_imports_nothing_of_training():
    script = """if True:
        import sys, breastus.prediction.table, lungild.maps.cohort
        assert not [name for name in sys.modules if name.startswith(("common.training", "keras"))]
    """
    subprocess.run([sys.executable, "-c", script], check=True)
