"""A breast model on patients left out of its training: from a box, unaided, and with the marking disturbed.

    python -m breastus.builtin.train_lesions DATA --twin
    python benchmarks/breast_lesions.py runs/builtin-lesions/twin.keras runs/builtin-lesions/twin.csv

It tests the manifest's rows whose `fold` is `test`, by `site`. An image with no answer counts as benign.
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from breastus import labels
from breastus.classifier.answers import gravest
from breastus.classifier.examiner import Examiner
from breastus.lesions.lesion import Lesion, box_around
from breastus.lesions.reading import read_lesion
from breastus.recipes import BreastRecipe
from common.evaluation import intervals, roc
from common.networks.trained import TrainedModel

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.breastus.data.sonograms import screen_capture

DISTURBED = 160  # lesions, and as many normal images
FOUND = 0.2  # the least intersection over union of an outline and the mask


def stated(estimate):
    return f"{estimate.value:.3f} ({estimate.interval[0]:.3f} to {estimate.interval[1]:.3f})"


def auc(table):
    return stated(
        roc.auc(table["cancer"].to_numpy(bool), table["likelihood"].to_numpy(), pd.factorize(table["patient"])[0])
    )


def mean(table, column):
    patient = pd.factorize(table["patient"])[0]
    estimate = intervals.proportion(np.bincount(patient, table[column].astype(float)), np.bincount(patient))
    return f"{stated(estimate)} of {len(table)}"


def answers(examiner, lesions, masks):
    model, rows = examiner.model, []
    for findings, mask in zip(examiner.examine([lesion] for lesion in lesions), masks, strict=True):
        leading = gravest(findings, model)
        likelihood = np.nan_to_num(leading.probabilities[np.isin(model.classes, model.positive_classes)].sum())
        areas = [finding.shown.area() for finding in findings if finding.number]
        drawn = np.any([np.zeros_like(mask), *areas], axis=0)
        row = {"likelihood": likelihood, "suspicious": likelihood >= model.threshold, "any": bool(areas)}
        row |= {
            "unfamiliar": leading.is_unfamiliar,
            "dice": 2 * (drawn & mask).sum() / max(1, drawn.sum() + mask.sum()),
        }
        rows.append(row | {"found": any((area & mask).sum() / (area | mask).sum() >= FOUND for area in areas)})
    return pd.DataFrame(rows)


def ten_clicks(lesion, rng):
    contour = max(cv2.findContours(lesion.mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    corners = np.roll(contour, rng.integers(len(contour)), axis=0)[np.arange(10) * len(contour) // 10]
    mask = cv2.fillPoly(np.zeros(lesion.mask.shape, np.uint8), [corners], 1).view(bool)
    return Lesion(lesion.picture, box_around(mask), mask)


def box_off(lesion, rng):
    """A fifth too large or too small, or moved by a fifth of its side."""
    x, y, width, height = lesion.box
    if rng.random() < 0.5:
        change = rng.choice([-0.2, 0.2])
        x, y, width, height = (
            x - width * change / 2,
            y - height * change / 2,
            width * (1 + change),
            height * (1 + change),
        )
    else:
        angle = rng.uniform(0, 2 * np.pi)
        x, y = x + 0.2 * width * np.cos(angle), y + 0.2 * height * np.sin(angle)
    return Lesion(lesion.picture, (max(0, x), max(0, y), width, height))


def painted(picture, box):
    """Bolder calipers than those of training, at the middle of each side of the box, with a measurement."""
    grey, (x, y, width, height) = picture.grey.copy(), box
    for place in (
        (x, y + height // 2),
        (x + width, y + height // 2),
        (x + width // 2, y),
        (x + width // 2, y + height),
    ):
        cv2.drawMarker(grey, place, 255, cv2.MARKER_CROSS, 13, 2)
    cv2.putText(grey, "1 L 1.24 cm", (8, len(grey) - 12), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    return replace(picture, grey=grey)


def calipers(lesion, _):
    return Lesion(painted(lesion.picture, lesion.box), lesion.box)


def point(lesion, rng):
    depth = cv2.distanceTransform(np.pad(lesion.mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    y, x = rng.choice(np.argwhere(depth >= depth.max() / 2))
    return Lesion(lesion.picture, point=(x, y))


def main(model, manifest):
    examiner, rng = Examiner(TrainedModel.open(model, BreastRecipe)), np.random.default_rng(0)
    rows = pd.read_csv(manifest, dtype=str, keep_default_na=False).query("fold == 'test'").reset_index(drop=True)
    rows["lesion"] = [read_lesion(row.image, row.mask or None) for row in rows.itertuples()]
    rows["cancer"] = [labels.diagnose(row.label, row.pathology, ()).side == "malignant" for row in rows.itertuples()]
    rows["area"] = [
        lesion.mask if lesion.box else np.zeros(lesion.picture.grey.shape, bool) for lesion in rows["lesion"]
    ]
    marked = rows[rows["mask"] != ""].reset_index(drop=True)
    marked = marked.join(answers(examiner, (replace(lesion, mask=None) for lesion in marked["lesion"]), marked["area"]))
    first = dict.fromkeys(("site", "patient", "lesion"), "first")
    images = rows.groupby("image").agg(first | {"cancer": "any", "mask": "max"}).reset_index(drop=True)
    images["area"] = [np.any(list(areas), axis=0) for _, areas in rows.groupby("image")["area"]]
    images = images.join(answers(examiner, (Lesion(lesion.picture) for lesion in images["lesion"]), images["area"]))

    print(f"Threshold {examiner.model.threshold:.3f}")
    for site in [*rows["site"].unique(), "both"]:
        boxed, whole = (table if site == "both" else table[table["site"] == site] for table in (marked, images))
        with_lesion, normal = whole[whole["mask"] != ""], whole[whole["mask"] == ""]
        print(f"\n{site}: {boxed['patient'].nunique()} patients with {len(boxed)} lesions")
        for name, table in (("From a box", boxed), ("Unaided", with_lesion)):
            cancers, benign = table[table["cancer"]], table[~table["cancer"]]
            print(f"  {name}: AUC {auc(table)}; Dice {mean(table, 'dice')}; unfamiliar {table['unfamiliar'].sum()}")
            print(f"    suspicious: cancers {mean(cancers, 'suspicious')}; benign {mean(benign, 'suspicious')}")
        print(f"    found: cancers {mean(cancers, 'found')}; benign {mean(benign, 'found')}")
        if len(normal):
            print(f"  Normal: with a finding {mean(normal, 'any')}; suspicious {mean(normal, 'suspicious')}")
            print(f"    unfamiliar {normal['unfamiliar'].sum()}")

    print("\nChange of the likelihood: median, ninth decile, and median among cancers; then Dice")
    some = marked.sample(min(DISTURBED, len(marked)), random_state=0).reset_index(drop=True)
    for disturb in (ten_clicks, box_off, calipers, point):
        after = answers(examiner, (disturb(lesion, rng) for lesion in some["lesion"]), some["area"])
        show_change(disturb.__name__, some, after)
    some = images[images["mask"] != ""].sample(DISTURBED, random_state=0).reset_index(drop=True)
    captures = [replace(lesion.picture, grey=screen_capture(lesion.picture.grey)) for lesion in some["lesion"]]
    masks = [np.pad(mask, ((64, 136), (130, 170))) for mask in some["area"]]
    show_change("screen capture, unaided", some, answers(examiner, map(Lesion, captures), masks))
    normal = images[images["mask"] == ""][:DISTURBED]
    boxes = rng.integers((60, 40, 50, 35), (300, 150, 130, 90), (len(normal), 4)).tolist()
    decoys = (Lesion(painted(lesion.picture, box)) for lesion, box in zip(normal["lesion"], boxes, strict=True))
    with_decoys = answers(examiner, decoys, normal["area"])["any"].sum()
    print(f"Of {len(normal)} normal images, {normal['any'].sum()} have a finding; with calipers on them, {with_decoys}")


def show_change(name, before, after):
    change = (after["likelihood"] - before["likelihood"]).abs()
    figures = (change.median(), change.quantile(0.9), change[before["cancer"]].median(), after["dice"].mean())
    print(f"  {name}: " + ", ".join(f"{figure:.3f}" for figure in figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
