from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from breastus.classifier import networks
from breastus.recipes import PAPER
from common.networks import graphs
from common.runtime import keras
from common.training import loop


@pytest.mark.parametrize("seed", range(5))
def test_losses_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, (2, 4, 5, 3)).astype(np.float32)
    targets = (rng.random(logits.shape) < 0.35).astype(np.float32)  # with no class, one, or several
    probabilities, labelled = softmax(logits, axis=-1), targets.any(axis=-1)
    entropy = -np.log((targets * probabilities).sum(axis=-1)[labelled]).mean()
    truth, seen = targets[labelled], probabilities[labelled]
    dice = (2 * (truth * seen).sum(axis=0) + 10) / ((truth + seen).sum(axis=0) + 10)

    assert float(loop.cross_entropy(targets, logits)) == pytest.approx(entropy, rel=1e-5)
    assert float(loop.cross_entropy_and_dice(targets, logits)) == pytest.approx(entropy + 1 - dice.mean(), rel=1e-5)
    assert np.mean(loop.mse(targets, logits)) == pytest.approx(((targets - probabilities) ** 2).mean(), rel=1e-5)


@pytest.mark.parametrize("heads", [1, 2])
def test_a_network_that_is_utterly_sure_and_wrong_still_learns(heads):
    """Adam's first steps at the breast paper's rate put its network in this state."""
    features = keras.Input((1,))
    head = keras.layers.Dense(2, name=networks.IMAGE_LOGITS)
    model = keras.Model(features, graphs.probabilities(head(features)))
    head.set_weights([np.zeros((1, 2)), np.array([200.0, 0])])
    inputs, targets = np.zeros((1, 1), np.float32), np.array([[0, 1]], np.float32)
    if heads == 2:
        model, targets = networks.with_further_heads(model, [3]), np.array([[[0, 1, 0], [1, 1, 1]]], np.float32)

    trainer = loop.trainer_of(model, replace(PAPER, learning_rate=20), 10)
    losses = [trainer.train_on_batch(inputs, targets) for _ in range(10)]
    assert losses[0] == pytest.approx(200 / heads)
    assert model.predict_on_batch(inputs).ravel()[1] > 0.99
