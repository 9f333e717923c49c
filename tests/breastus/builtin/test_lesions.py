"""The shipped model, on the README's real lesion, whose patient it has not seen, and on phantoms."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image, PngImagePlugin
from pydicom import uid

from breastus import api
from breastus.builtin.train_lesions import public_rows
from breastus.classifier.examiner import NO_LESION
from breastus.lesions.boxes import overlap
from breastus.phantom import sonogram, write_phantoms
from breastus.recipes import BreastRecipe
from common.errors import InputError
from tests.breastus.data.sonograms import screen_capture, write
from tests.builders import dicom, manifest_of, saved

EXAMPLE = Path(__file__).parents[3] / "docs/example-lesion.png"
BOX = (23, 107, 337, 134)  # around the published outline
PLACE = ["x", "y", "width", "height"]


@pytest.fixture(scope="module")
def predictor():
    return api.Predictor("builtin")


@pytest.fixture(scope="module")
def scan():
    return cv2.imread(EXAMPLE, 0)


def box_of(answer):
    return tuple(answer[name] for name in PLACE)


def without_lesion(seed):
    """The even layers of a phantom's left edge, under fresh speckle."""
    rng = np.random.default_rng(seed)
    grey, _ = sonogram(rng, [0.6, 0, 0, 1, 0.2, 1], 0, False)
    speckle = cv2.GaussianBlur(rng.standard_normal(grey.shape), (0, 0), 2.5, sigmaY=0.7)
    return (
        (grey[:, :25].mean(axis=1, keepdims=True) * (1 + 0.25 * speckle / speckle.std())).clip(0, 255).astype(np.uint8)
    )


def test_it_is_small_and_says_what_it_rests_on(predictor):
    assert BreastRecipe.BUILTIN.stat().st_size < 25e6 and not predictor.model.synthetic
    assert predictor.model.classes == ("invasive", "noninvasive", "fibroadenoma", "cyst")
    assert "four patients" in predictor.model.cautions[0]


def test_however_the_lesion_is_marked_the_answer_is_the_same(predictor, tmp_path):
    x, y, width, height = BOX
    diamond = np.array(
        [(x, y + height // 2), (x + width // 2, y), (x + width, y + height // 2), (x + width // 2, y + height)]
    )
    mask = write(tmp_path / "mask.png", cv2.fillPoly(0 * cv2.imread(EXAMPLE, 0), [diamond], 255))
    loose = (x - 0.05 * width, y - 0.1 * height, 1.15 * width, 1.2 * height)
    marks = [{}, {"box": BOX}, {"box": loose}, {"mask": mask}, {"point": (x + width / 2, y + height / 2)}]
    answers = [predictor(api.read_lesion(EXAMPLE, **mark)) for mark in marks]
    assert all(overlap(box_of(answer), BOX) > 0.75 and answer["suspicious"] for answer in answers)
    assert np.ptp([answer["malignancy"] for answer in answers]) < 0.05


def test_doppler_in_the_lesion_withholds_the_answer_but_coloured_calipers_do_not(predictor, scan, tmp_path):
    x, y, width, height = BOX
    doppler, measured = (cv2.cvtColor(scan, cv2.COLOR_GRAY2BGR) for _ in range(2))
    cv2.circle(doppler, (x + width // 2, y + height // 2), 40, (0, 0, 255), cv2.FILLED)
    cv2.line(measured, (x, y + height // 2), (x + width, y + height // 2), (0, 255, 255), 2)
    for name, image in (("doppler.png", doppler), ("measured.png", measured)):
        cv2.imwrite(tmp_path / name, image)
    withheld = predictor(api.read_lesion(tmp_path / "doppler.png", box=BOX))
    assert withheld["flag"] == "in colour, not B-mode ultrasound" and withheld["prediction"] is None
    assert predictor(api.read_lesion(tmp_path / "measured.png", box=BOX))["prediction"] == "invasive"


def test_a_screen_capture_answers_as_its_scan_and_shows_no_banner(predictor, scan, tmp_path):
    scan = scan[BOX[1] - 12 :]  # so that the lesion lies just under the banner
    (plain,) = predictor.findings(api.read_lesion(write(tmp_path / "plain.png", scan)))
    capture = api.read_lesion(write(tmp_path / "capture.png", screen_capture(scan)))
    (found,) = predictor.findings(capture)
    assert np.subtract(box_of(found), box_of(plain)) == pytest.approx([130, 64, 0, 0], abs=4)
    assert found["malignancy"] == pytest.approx(plain["malignancy"], abs=0.03)
    ((finding,),) = predictor._examiner.examine([[capture]])
    assert not finding.shown.picture.grey[:60].any() and not finding.classified.picture.grey[:60].any()


def test_the_command_gives_a_row_an_outline_and_a_sheet_for_each_lesion(command, scan, tmp_path):
    phantom, _ = sonogram(np.random.default_rng(1), [0.7, 0.02, 0, 1, 0.1, 1.3], 0, False)
    write(tmp_path / "two.png", np.hstack([phantom, phantom[:, ::-1]]))
    write(tmp_path / "none.png", without_lesion(0))
    dicom(tmp_path / "mm.dcm", uid.UltrasoundImageStorage, scan, PixelSpacing=[0.1, 0.1], PatientName="Doe^Jane")
    images = [tmp_path / name for name in ("two.png", "none.png", "mm.dcm")]
    line = ["predict", "builtin", *images, "--json", "--outlines", tmp_path / "out", "--sheets", tmp_path / "out"]
    status, output, errors = command("breastus", *line)
    rows = json.loads(output)
    assert status == 0 and "four patients" in errors
    assert [(row["id"], row["finding"]) for row in rows] == [("two", 1), ("two", 2), ("none", None), ("mm", 1)]
    assert (rows[2]["flag"], rows[2]["unfamiliar"]) == (NO_LESION, False)
    assert {rows[2][name] for name in ("x", "prediction", "p_cyst", "malignancy", "suspicious")} == {None}
    written = {path.name for path in tmp_path.glob("out/*")}
    assert written == {"two.png", "two-sheet.png", "two-sheet-2.png", "none.png", "mm.png", "mm-sheet.png"}
    outlines = np.asarray(Image.open(tmp_path / "out/two.png"))
    assert [cv2.boundingRect((outlines == number).view(np.uint8)) for number in (1, 2)] == list(map(box_of, rows[:2]))
    assert not cv2.imread(tmp_path / "out/none.png").any()


def test_old_sheets_go_but_a_corrected_outline_and_an_input_stay(breast_run, breast_data, tmp_path):
    image = Path(shutil.copy(breast_data / "images/phantom001-1.png", tmp_path / "a.png"))
    mask = cv2.imread(breast_data / "masks/phantom001-1.png", 0)
    two = write(tmp_path / "two.png", cv2.circle(mask.copy(), (40, 200), 15, 255, -1))
    folders = {"sheets": tmp_path / "out", "outlines": tmp_path / "out"}
    assert api.predict(breast_run, image, masks=two, **folders)["finding"].tolist() == [1, 2]
    (row,) = api.predict(breast_run, image, **folders).to_dict("records")  # with the shipped finder
    assert overlap(box_of(row), cv2.boundingRect(mask)) > 0.6
    assert {path.name for path in tmp_path.glob("out/*")} == {"a.png", "a-sheet.png"}

    with pytest.raises(InputError, match="is the input"):
        api.predict(breast_run, image, outlines=tmp_path, overwrite=True)
    with Image.open(tmp_path / "out/a.png") as outline:
        text = PngImagePlugin.PngInfo()
        for key, value in outline.info.items():
            text.add_text(key, value)
        corrected = Image.fromarray(np.roll(outline, 1))
    corrected.save(tmp_path / "out/a.png", pnginfo=text)
    with pytest.raises(InputError, match="add --overwrite"):
        api.predict(breast_run, image, **folders)


def test_evaluate_counts_normal_images_and_lesions_that_were_not_found(tmp_path):
    table = manifest_of(write_phantoms(tmp_path / "phantoms", patients=4, seed=5))[["patient", "image", "label"]]
    for number, label in enumerate(["normal", "normal", "invasive"]):
        table.loc[8 + number] = f"p{number}", str(write(tmp_path / f"{number}.png", without_lesion(number))), label
    run = api.evaluate("builtin", saved(table, tmp_path / "data"), tmp_path / "run")
    further, rows = run.metrics["further"], pd.read_csv(run.folder / "predictions.csv")
    assert rows["truth"][8:].tolist() == ["normal", "normal", "invasive"] and (rows["flag"][8:] == NO_LESION).all()
    assert run.info["flow"]["without_finding"] == 2
    cancers = rows[rows["truth"].str.contains("invasive")]
    assert further["normal_with_finding"]["value"] == 0 and run.metrics["withheld"][NO_LESION] >= 1
    assert further["sensitivity_with_unanswered"]["value"] == cancers["suspicious"].eq(True).mean() < 1


def test_a_model_of_ready_crops_takes_the_image_as_the_region(breast_data, tmp_path):
    table = manifest_of(breast_data)[:40].drop(columns="mask")
    settings = {"epochs": 1, "epoch_size": 32, "input_px": 64, "width": 0.1}
    run = api.train(saved(table, tmp_path), tmp_path / "run", settings=settings)
    assert box_of(api.predict(run, table["image"][0]).iloc[0]) == (0, 0, 320, 256)


def test_its_training_images_are_refused_and_the_example_is_not_one(real_data, tmp_path):
    rows = public_rows(real_data)
    assert rows.groupby("site").size().to_dict() == {"BUS-BRA": 1875, "BUS-UCLM": 653}
    with pytest.raises(InputError, match="was trained on the images"):
        api.evaluate("builtin", real_data / "BUS-UCLM", tmp_path / "refused")
    example = pd.DataFrame({"patient": ["a"], "image": [str(EXAMPLE)], "label": ["malignant"]})
    assert api.evaluate("builtin", saved(example, tmp_path / "data"), tmp_path / "run").metrics["samples"] == 1
