import json

import cv2
import numpy as np
import pandas as pd
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from breastus import api
from breastus.classifier import answers
from breastus.classifier.preparing import prepare
from breastus.labels import HISTOLOGY
from breastus.phantom import write_phantoms
from breastus.prediction.explain import grad_cam
from breastus.recipes import FAST
from common.recipes import changed
from common.report.page import write_report
from common.runtime import keras
from lungild import phantom
from lungild.slices import to_grey
from tests.builders import ct_slice, manifest_of, saved
from tests.conftest import SHORT_BREAST


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("fresh"), patients=12, seed=4)


@pytest.fixture(scope="module")
def predictor(breast_run):
    return api.Predictor(breast_run.folder)


def test_predict_and_evaluate_give_the_same_columns_and_withhold_the_same_images(breast_run, fresh, tmp_path):
    table = manifest_of(fresh)
    cv2.imwrite(tmp_path / "noise.png", np.random.default_rng(0).integers(0, 255, (256, 320), np.uint8))
    table.loc[0, "image"] = str(tmp_path / "noise.png")
    data = saved(table, tmp_path / "data")
    api.predict(breast_run, data, out=tmp_path / "answers.csv")
    run = api.evaluate(breast_run, data, tmp_path / "out")
    predicted, evaluated = pd.read_csv(tmp_path / "answers.csv"), pd.read_csv(run.folder / "predictions.csv")
    pd.testing.assert_frame_equal(predicted, evaluated[predicted.columns], atol=1e-5)
    withheld = predicted["unfamiliar"].sum()
    assert predicted["unfamiliar"][0] and withheld < 4 and run.metrics["samples"] == len(run.scored) == 24 - withheld
    assert f"{withheld} of 24 images got no answer" in write_report([run], tmp_path / "report.html").read_text()
    assert np.allclose(predicted["malignancy"], predicted["p_invasive"] + predicted["p_noninvasive"], equal_nan=True)


def test_four_classes_are_evaluated_and_calibrated_on_benign_and_malignant(breast_run, fresh, tmp_path):
    table = manifest_of(fresh)
    is_cancer = table["label"].str.contains("invasive")
    data = saved(table.assign(label=np.where(is_cancer, "malignant", "benign")), tmp_path / "data")
    run, predicted = api.evaluate(breast_run, data, tmp_path / "out"), api.predict(breast_run, data)
    answered = predicted["flag"] == ""
    assert run.classes == ("benign", "malignant")
    assert run.metrics["auc"] == pytest.approx(roc_auc_score(is_cancer[answered], predicted["malignancy"][answered]))
    calibrated = api.predict(api.calibrate(breast_run, data, tmp_path / "calibrated"), data)
    assert list(calibrated) == list(predicted) and calibrated["threshold"][0] != predicted["threshold"][0]


@given(st.lists(st.floats(0.001, 1), min_size=4, max_size=4), st.floats(0.001, 0.999))
def test_the_class_is_always_on_the_side_that_the_threshold_gives(weights, threshold):
    probabilities = np.array(weights) / sum(weights)
    found = answers.answer(probabilities, "", HISTOLOGY, HISTOLOGY[:2], threshold)
    side = slice(0, 2) if probabilities[:2].sum() >= threshold else slice(2, 4)
    assert found["suspicious"] == (side.start == 0)
    assert found["prediction"] == HISTOLOGY[side][probabilities[side].argmax()]


def test_the_command_with_boxes_views_and_heat_maps(command, breast_run, predictor, fresh, tmp_path):
    images = [fresh / f"images/phantom004-{view}.png" for view in (1, 2)]
    boxes = [api.read_lesion(image, fresh / "masks" / image.name).box for image in images]
    options = [part for box in boxes for part in ("--box", ",".join(map(str, box)))]
    line = ["predict", breast_run.folder, *images, "--json", "--combine", "--heatmaps", tmp_path]
    (answer,) = json.loads(command("breastus", *line, *options)[1])
    apart = [predictor(api.read_lesion(image, box=box))["p_cyst"] for image, box in zip(images, boxes, strict=True)]
    assert answer["prediction"] == "cyst" and answer["p_cyst"] == pytest.approx(np.mean(apart))
    assert answer["suspicious"] == (answer["malignancy"] >= answer["threshold"]) and answer["synthetic"]
    assert [cv2.imread(path).shape[1] for path in tmp_path.glob("*-heatmap.png")] == [640, 640]
    assert "2 images and 1 --box" in command("breastus", *line, *options[:2])[2]


def test_further_heads_learn_histology_and_birads_and_are_left_out_of_the_model(breast_data, fresh, tmp_path):
    table = manifest_of(breast_data)
    table.loc[:3, "label"] = ["lipoma", "lipoma", "malignant", "malignant"]
    table["birads"] = table["label"].map({"cyst": "2", "invasive": "4c", "lipoma": "0"})
    settings = SHORT_BREAST | {
        "task": "malignancy",
        "histology_head": True,
        "birads_head": True,
        "sharpness": 1,
        "epochs": 25,
    }
    data = saved(table, tmp_path / "data")
    (task,) = prepare(data, [changed(FAST, settings)], None)
    histology, birads = (dict(zip(table["label"], head.tolist(), strict=True)) for head in task.lesions.further_targets)
    assert (histology["cyst"], histology["lipoma"]) == ([1, 0, 0, 0, 0], [0, 0, 0, 0, 1])
    assert histology["malignant"] == [0, 0, 1, 1, 0]
    assert (birads["cyst"], birads["invasive"], birads["lipoma"]) == ([1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0])

    run = api.train(data, tmp_path / "run", settings=settings)
    assert keras.saving.load_model(run.model_files[0]).output.shape == (None, 2)
    assert api.evaluate(run.folder, fresh, tmp_path / "out").metrics["auc"] > 0.85


def test_lift_raises_each_class_by_its_rarity(breast_data, tmp_path):
    table = manifest_of(breast_data)
    table = table[(table["label"] != "cyst") | (table.index < 60)]
    (task,) = prepare(saved(table, tmp_path), [changed(FAST, SHORT_BREAST | {"lift": 0.5})], None)
    (split,), model = task.splits(None, 0), task.network()
    model.get_layer("exact_logits").kernel.assign(np.zeros((64, 4)))
    wanted = np.bincount(task.samples.labels[split.train]) ** -0.5
    assert task.predict([task.completed(model, split)], split.test)[0] == pytest.approx(wanted / wanted.sum())


def test_strange_inputs_get_no_answer(predictor, tmp_path):
    hu = phantom.chest(np.random.default_rng(0), [5], 1)[0].hu[0].clip(-1024)
    pictures = {
        "photograph": skimage.data.astronaut(),
        "grey photograph": skimage.data.camera(),
        "ct": to_grey(hu),
        "noise": np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8),
        "blank": np.zeros((64, 64), np.uint8),
    }
    for name, pixels in pictures.items():
        cv2.imwrite(tmp_path / f"{name}.png", pixels)
    ct_slice(tmp_path / "ct.dcm", 0, hu)
    for path in tmp_path.iterdir():
        answer = predictor(api.read_lesion(path, cropped=True))
        assert answer["unfamiliar"] and answer["prediction"] is None and np.isnan(answer["malignancy"]), path.name


def test_grad_cam_points_at_the_evidence():
    image = keras.Input((16, 16, 1))
    pooled = keras.layers.GlobalAveragePooling2D()(keras.layers.Conv2D(2, 1, activation="relu")(image))
    model = keras.Model(image, keras.layers.Dense(2)(pooled))
    model.set_weights([np.array([[[[1, -1]]]]), np.array([-100, 100]), np.eye(2), np.zeros(2)])  # bright, and dark
    region = np.full((16, 16), 100, np.uint8)
    region[3, 4], region[12, 9] = 200, 0
    assert [divmod(grad_cam(model)(region, label).argmax(), 16) for label in (0, 1)] == [(3, 4), (12, 9)]
