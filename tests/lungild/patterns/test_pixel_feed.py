from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungild.patterns.crops import Crop, WorkingSlice, with_dome
from lungild.patterns.pixel_feed import pixel_feed
from lungild.patterns.resolution import working_hu
from lungild.recipes import BEST, HEALTHY_SCANS_NOTE
from lungild.slices import Slice

PLAIN = replace(BEST, hu_jitter=0, kernel_jitter=0, pasted_share=0, dome_share=0, epoch_size=400, crop_px=32)
LABELLED_HU, LESION_HU, HEALTHY_SCAN_HU = -980, -300, -850


def lung_slice(hu, labels, recipe=PLAIN, spacing_mm=(1, 1)):
    return WorkingSlice.of(Slice(hu.astype(np.int16), labels > 0, labels.astype(np.uint8), spacing_mm), recipe)


def epoch(recipe, of_healthy_scan=(False, True)):
    """Crops and targets from a labelled slice with a lesion at the back, and from a healthy scan's slice."""
    labels = np.ones((200, 200))
    labels[150:] = 2
    slices = [
        lung_slice(np.where(labels == 2, LESION_HU, LABELLED_HU), labels),
        lung_slice(np.full(labels.shape, HEALTHY_SCAN_HU), np.ones(labels.shape)),
    ]
    feed = pixel_feed(slices, np.array(of_healthy_scan), np.zeros(2, bool), recipe, 0)
    (hu, _), targets = next(feed.batches(400, np.random.default_rng(0)))
    return hu[..., 0], targets


def is_from_healthy_scan(hu, targets):
    return (targets[..., 0] * (np.abs(hu + 850) < 100)).sum(axis=(1, 2)) > 0.8 * targets[..., 0].sum(axis=(1, 2)) + 20


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_healthy_scans_get_their_share_of_crops_and_stay_healthy(share):
    hu, targets = epoch(replace(PLAIN, healthy_share=share))
    chosen = is_from_healthy_scan(hu, targets)
    assert chosen.mean() == pytest.approx(share, abs=0.02) and not targets[chosen, ..., 1].any()


def test_pasted_lesions_carry_their_labels():
    hu, targets = epoch(replace(PLAIN, healthy_share=0.5, pasted_share=0.9))
    chosen = is_from_healthy_scan(hu, targets)
    hu, lesion, clear = hu[chosen], targets[chosen, ..., 1] > 0, targets[chosen, ..., 0] > 0
    assert lesion.any(axis=(1, 2)).mean() > 0.6
    assert (hu[lesion] > -550).mean() > 0.97 and (hu[clear] < -550).mean() > 0.97


@given(st.integers(0, 1000))
def test_a_dome_s_haze_stays_healthy_and_its_core_is_no_lung(seed):
    clear = Crop(np.full((64, 64), -850, np.float32), np.ones((64, 64), bool), np.ones((64, 64), np.uint8), -850)
    crop = with_dome(clear, 1.4, np.random.default_rng(seed))
    assert (crop.labels == crop.lung).all() and -800 < crop.hu[crop.lung].max() < -30
    assert (crop.hu[~crop.lung] > -520).all() and crop.hu.dtype == np.float32


def test_healthy_scans_alone_still_feed():
    assert len(epoch(PLAIN, (True, True))[0]) == 400


@pytest.mark.parametrize(("degrees", "keeps_gravity"), [(BEST.turn_degrees, True), (180, False)])
def test_small_turns_keep_the_back_below(degrees, keeps_gravity):
    _, targets = epoch(replace(PLAIN, turn_degrees=degrees))
    front, back = (half.sum(axis=(1, 2)) for half in np.split(targets, 2, axis=1))
    assert ((front[:, 1] > back[:, 1] + 20) & (back[:, 0] > front[:, 0] + 20)).any() != keeps_gravity


@given(st.floats(0.4, 2), st.floats(0.4, 2), st.integers(0, 1000))
def test_a_crop_s_labels_lie_on_its_pixels_at_any_spacing(down_mm, across_mm, seed):
    labels = np.ones((round(140 / down_mm), round(140 / across_mm)))
    labels[len(labels) // 2 :, labels.shape[1] // 2 :] = 2
    image = lung_slice(-1000 + 400 * labels, labels, spacing_mm=(down_mm, across_mm))
    crop = image.crop(np.divide(image.hu.shape[::-1], 2), PLAIN, np.random.default_rng(seed))
    assert (crop.labels == 2).any() and ((crop.hu > -400) != (crop.labels == 2)).mean() < 0.012


def test_smoothing_brings_a_noisy_slice_to_a_quiet_one():
    noisy = np.random.default_rng(0).normal(-800, 100, (200, 200)).astype(np.int16)
    smoothed, plain = (working_hu(noisy, (0.7, 0.7), r) for r in (BEST, replace(BEST, smoothing_mm=0)))
    assert smoothed.std() < 0.6 * plain.std() and smoothed.mean() == pytest.approx(-800, abs=2)


def test_the_methods_speak_of_healthy_scans_only_where_there_were_some():
    with_scans, without = (" ".join(BEST.training_sentences({"notes": notes})) for notes in ([HEALTHY_SCANS_NOTE], []))
    assert "healthy scans" in with_scans and "healthy scans" not in without and f"{BEST.pixel_mm} mm" in without
