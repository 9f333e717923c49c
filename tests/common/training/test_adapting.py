"""Fine-tuning, recalibrating and exporting."""

import json
import zipfile

import numpy as np
import pytest
from scipy.special import softmax

from breastus import api
from breastus.phantom import write_phantoms
from breastus.recipes import BreastRecipe
from common.errors import InputError
from common.evaluation import scaling
from common.networks import graphs, inference
from common.networks.trained import TrainedModel
from common.recipes import changed
from common.runtime import keras
from common.training.fine_tuning import Start
from lungild.patterns import networks
from lungild.recipes import BEST
from tests.builders import manifest_of, saved


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("site"), patients=16, seed=7)


@pytest.fixture(scope="module")
def answers(breast_run, site):
    return api.predict(breast_run, site)


def test_a_new_head_keeps_the_known_classes_of_either_network():
    first, second = (networks.pixel_classifier(changed(BEST, {"unet_width": 2}), 3) for _ in range(2))
    twin, batch = graphs.averaged(first, second), [np.random.default_rng(0).normal(0, 1, (1, 16, 16, 1))] * 2
    for head, original in zip(graphs.heads(twin), (first, second), strict=True):
        before, after = (
            np.asarray(original(batch)),
            np.asarray(graphs.with_new_head(twin, head, [2, None, 0, None])(batch)),
        )
        assert after.shape[-1] == 4 and np.allclose(
            after[..., 0] / after[..., 2], before[..., 2] / before[..., 0], 1e-4
        )


def test_fine_tuning_to_other_classes_starts_from_the_model_and_remembers_its_data(
    breast_run, breast_data, site, tmp_path
):
    table = manifest_of(site)
    table = table[table["label"] != "noninvasive"].replace({"label": {"fibroadenoma": "invasive_mimic"}})
    data = saved(table, tmp_path / "data")
    (data / "classes.csv").write_text("name\ninvasive_mimic\n")
    frozen = {"epochs": 1, "learning_rate": 1e-9}
    run = api.train(data, tmp_path / "run", start_from=breast_run, settings=frozen)
    assert (
        run.classes == ("invasive", "cyst", "invasive_mimic")
        and "fine-tuned" in (run.folder / "model-card.md").read_text()
    )
    source, tuned = (TrainedModel.open(each, BreastRecipe).networks[0] for each in (breast_run, run))
    assert np.allclose(tuned.get_layer("conv2").kernel, source.get_layer("conv2").kernel, atol=1e-6)

    with pytest.raises(InputError, match="was trained on the images"):
        api.evaluate(run, breast_data, tmp_path / "unused")
    with pytest.raises(InputError, match="was trained on the images"):
        api.cross_validate(breast_data, tmp_path / "unused", start_from=breast_run)
    with pytest.raises(InputError, match="input_px belongs to the model"):
        api.train(data, tmp_path / "unused", start_from=breast_run, settings={"input_px": 128})
    with pytest.raises(InputError, match="other model"):
        api.train(data, tmp_path / "run", start_from=breast_run.model_files[1], settings=frozen)


def test_benign_and_malignant_start_from_the_commonest_histologies(breast_run):
    source = TrainedModel.open(breast_run, BreastRecipe)
    before = source.networks[0].get_layer("exact_logits").kernel.numpy()
    after = Start(source, 0).network(("benign", "malignant"), partner=False).get_layer("exact_logits").kernel.numpy()
    assert np.array_equal(after, before[:, [source.classes.index("fibroadenoma"), source.classes.index("invasive")]])


def test_scaling_undoes_overconfidence_and_another_prevalence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (5000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    distorted = softmax(2 * (logits - [1, 0, -1]), axis=1)[None]
    fitted = scaling.fit(truth, distorted, offsets=True)
    assert fitted.temperature == pytest.approx(2, rel=0.05) and fitted.offsets == pytest.approx([1, 0, -1], abs=0.1)
    assert not scaling.fit(truth, distorted, offsets=False).offsets.any()


def test_calibrating_keeps_the_networks_and_follows_the_sites_prevalence(
    breast_run, breast_data, site, answers, tmp_path
):
    table = manifest_of(site)
    table.loc[table["label"] == "noninvasive", "label"] = "fibroadenoma"
    run = api.calibrate(breast_run, saved(table, tmp_path / "data"), tmp_path / "run")
    source, calibrated = (TrainedModel.open(each, BreastRecipe) for each in (breast_run, run))
    for before, after in zip(source.networks, calibrated.networks, strict=True):
        assert all(map(np.array_equal, before.get_weights(), after.get_weights(), strict=True))
    after = api.predict(run, site)
    assert after["p_noninvasive"].mean() < 0.5 * answers["p_noninvasive"].mean()
    assert after["threshold"][0] == run.metrics["operating_point"]["threshold"] != source.threshold
    for data in (breast_data, site):
        with pytest.raises(InputError, match="was trained on the images"):
            api.evaluate(run, data, tmp_path / "unused")


def test_an_exported_ensemble_is_one_file_that_answers_alike(breast_run, site, answers, tmp_path):
    file = api.export(breast_run, tmp_path / "shared.keras")
    assert api.predict(file, site).equals(answers)
    assert keras.saving.load_model(file).output.shape == (None, 4)
    with zipfile.ZipFile(file) as archive:
        assert not any(b"phantom0" in archive.read(name) for name in archive.namelist())
    with pytest.raises(InputError, match="add --overwrite"):
        api.export(file, breast_run.model_files[0])


def test_onnx_runtime_gives_the_same_answers(breast_run, tmp_path):
    import onnxruntime

    session = onnxruntime.InferenceSession(api.export(breast_run, tmp_path / "model.onnx"))
    model, rng = TrainedModel.open(breast_run, BreastRecipe), np.random.default_rng(0)
    batch = rng.uniform(0, 255, (3, 64, 64, 1)).astype(np.float32)
    (found,) = session.run(None, {"image": batch})
    assert np.allclose(found, inference.predict(model.in_float32(), batch, inference.MIRROR), atol=1e-4)
    about = json.loads(session.get_modelmeta().custom_metadata_map["about"])
    assert (about["classes"], about["threshold"]) == (list(model.classes), model.threshold)
