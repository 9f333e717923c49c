import json

import cv2
import numpy as np
import pytest
import skimage.data

from breastus import api
from breastus.classifier.preparing import prepare
from breastus.phantom import write_phantoms
from breastus.prediction.explain import grad_cam
from breastus.recipes import FAST
from common.recipes import changed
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


def test_predict_gives_what_evaluate_scored(breast_run, fresh, tmp_path):
    predicted = api.predict(breast_run.folder, saved(manifest_of(fresh).drop(columns="label"), tmp_path / "unlabelled"))
    scored = api.evaluate(breast_run.folder, fresh, tmp_path / "out").predictions
    familiar, columns = ~predicted["unfamiliar"], [f"p_{name}" for name in breast_run.classes]
    assert familiar.mean() > 0.9 and np.allclose(predicted[columns][familiar], scored[columns][familiar], atol=0.02)
    assert np.allclose(predicted["malignancy"], predicted["p_invasive"] + predicted["p_noninvasive"], equal_nan=True)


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


def test_a_second_head_learns_the_histology_and_is_left_out_of_the_model(breast_data, fresh, tmp_path):
    table = manifest_of(breast_data)
    table.loc[:1, "label"] = "lipoma"
    settings = SHORT_BREAST | {"task": "malignancy", "histology_head": True, "sharpness": 1, "epochs": 25}
    data = saved(table, tmp_path / "data")
    (task,) = prepare(data, [changed(FAST, settings)], None)
    by_label = dict(zip(table["label"], task.lesions.histologies.tolist(), strict=True))
    assert (by_label["lipoma"], by_label["cyst"], by_label["invasive"]) == ([1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0])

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
        answer = predictor(api.read_lesion(path))
        assert answer["unfamiliar"] and answer["prediction"] is None and np.isnan(answer["malignancy"]), path.name


def test_grad_cam_points_at_the_evidence():
    image = keras.Input((16, 16, 1))
    pooled = keras.layers.GlobalAveragePooling2D()(keras.layers.Conv2D(2, 1, activation="relu")(image))
    model = keras.Model(image, keras.layers.Dense(2)(pooled))
    model.set_weights([np.array([[[[1, -1]]]]), np.array([-100, 100]), np.eye(2), np.zeros(2)])  # bright, and dark
    region = np.full((16, 16), 100, np.uint8)
    region[3, 4], region[12, 9] = 200, 0
    assert [divmod(grad_cam(model)(region, label).argmax(), 16) for label in (0, 1)] == [(3, 4), (12, 9)]
