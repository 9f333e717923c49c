import numpy as np

from common.data import augment
from common.training.stopping import Stopping


def test_sixteen_distinct_transformations_with_no_empty_corner():
    context = np.random.default_rng(0).uniform(1, 2, (46, 46))
    views = augment.turned(np.stack([context] * 16), np.arange(16), 32)
    patch = context[7:39, 7:39].astype(np.float32)
    assert len({view.tobytes() for view in views}) == 16 and views.min() >= 1
    assert np.allclose(views[[0, 2, 8]], [patch, np.rot90(patch), patch[:, ::-1]])


def test_the_rarest_class_is_drawn_under_each_transformation_once():
    labels = np.repeat([0, 1], [313, 4385])
    wanted = augment.quotas(np.bincount(labels), 1, np.array([False, False]), 2 * 16 * 313)
    positions, variants = augment.draw(labels, wanted, np.random.default_rng(0))
    assert np.bincount(labels[positions]).tolist() == [5008, 5008]
    assert len(set(zip(positions, variants, strict=True))) == 2 * 5008


def test_a_class_with_too_few_patients_is_not_blown_up():
    wanted = augment.quotas(np.array([500, 100, 5, 0]), 1, np.array([False, False, True, True]), 4000)
    assert wanted.tolist() == [2000, 2000, 20, 0]


def test_gamma_keeps_black_and_white():
    assert np.allclose(augment.gamma(np.array([0, 51, 255], np.uint8), 2), [0, 10.2, 255])


def test_patience_runs_from_the_last_relative_gain_but_the_best_epoch_is_kept():
    stopping = Stopping(patience=3, least_gain=0.005, higher_is_better=True)
    for epoch, score in enumerate([0.2, 0.2015, 0.202, 0.19], start=1):  # +0.75%, then +0.25%
        stopping.record(epoch, score)
    assert (stopping.best_epoch, stopping.exhausted(4), stopping.exhausted(5)) == (3, False, True)


def test_stopping_on_loss():
    stopping = Stopping(patience=1, least_gain=0, higher_is_better=False)
    assert [stopping.record(epoch, loss) for epoch, loss in enumerate([2, 1, 1.5], start=1)] == [True, True, False]
    assert stopping.exhausted(3)
