"""The three hand-crafted methods of the paper's Table IV. It gives no settings, so small grids are tuned."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.fft import dct
from sklearn.cluster import MiniBatchKMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from common.data.samples import Samples
from common.data.splits import Split
from common.training.baselines import Candidate, scorer, tuned
from lungild.slices import WINDOW_HU

MOST_PER_CLASS = 2500  # keeps the SVM and the neighbour search from growing with the square of the data
_CHUNK = 256


def run(name: str, hu: np.ndarray, samples: Samples, split: Split, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
    rng = np.random.default_rng(seed)
    by_class = [rng.permutation(split.train[samples.labels[split.train] == c]) for c in range(len(samples.classes))]
    split = Split(
        split.fold, np.concatenate([members[:MOST_PER_CLASS] for members in by_class]), split.validation, split.test
    )
    patches = (np.clip(hu, *WINDOW_HU).astype(np.float32) - WINDOW_HU[0]) / (WINDOW_HU[1] - WINDOW_HU[0])

    def fitted(classifier: Any, features: np.ndarray, **settings: Any) -> Candidate:
        classifier.fit(features[split.train], samples.labels[split.train])
        return settings, scorer(classifier, features, len(samples.classes))

    method = {"gangeh": _gangeh, "sorensen": _sorensen, "dct": _anthimopoulos}[name]
    return tuned(method(patches, split.train, fitted, seed), samples, split)


Fit = Callable[..., Candidate]


def _gangeh(patches: np.ndarray, train: np.ndarray, fitted: Fit, seed: int) -> Iterator[Candidate]:
    """Gangeh et al., 2010: a histogram of k-means textons of raw pixels, and an RBF support vector machine."""
    for side, textons in ((3, 40), (5, 80)):
        sample = _blocks(patches[train[:: max(1, len(train) // 600)]], side, 3).reshape(-1, side**2)
        centres = MiniBatchKMeans(textons, random_state=seed, n_init=3).fit(sample).cluster_centers_
        histograms = _chunked(texton_histograms, patches, centres)
        features = StandardScaler().fit(histograms[train]).transform(histograms)
        for c in (0.3, 3, 30):
            for gamma in (0.3, 1):
                machine = SVC(C=c, gamma=gamma / textons, decision_function_shape="ovo")
                yield fitted(machine, features, side=side, textons=textons, c=c, gamma=gamma)


def texton_histograms(patches: np.ndarray, centres: np.ndarray) -> np.ndarray:
    blocks = _blocks(patches, round(centres.shape[1] ** 0.5), 2)
    return _histograms(((centres**2).sum(axis=1) - 2 * blocks @ centres.T).argmin(axis=-1), len(centres))


def _sorensen(patches: np.ndarray, train: np.ndarray, fitted: Fit, seed: int) -> Iterator[Candidate]:
    """Sørensen et al., 2010: the joint histogram of rotation-invariant LBP and intensity, and nearest neighbours."""
    for radius in (2, 4):
        for levels in (6, 12):
            features = _chunked(lbp_histograms, patches, radius, levels)
            for neighbours in (7, 25):
                classifier = KNeighborsClassifier(min(neighbours, len(train)), weights="distance")
                yield fitted(classifier, features, radius=radius, levels=levels, neighbours=neighbours)


def lbp_histograms(patches: np.ndarray, radius: int, levels: int) -> np.ndarray:
    """Uniform patterns of eight neighbours count their bright ones; all others share a tenth code."""
    inner = patches[:, radius:-radius, radius:-radius]
    angles = np.arange(8) * np.pi / 4
    offsets = np.rint(radius * np.c_[np.sin(angles), np.cos(angles)]).astype(int) + radius
    side = inner.shape[1]
    bright = np.stack([patches[:, y : y + side, x : x + side] >= inner for y, x in offsets])
    changes = (bright != np.roll(bright, 1, axis=0)).sum(axis=0, dtype=np.uint8)
    codes = np.where(changes <= 2, bright.sum(axis=0, dtype=np.uint8), 9)
    return _histograms(codes * levels + _levels(inner, levels), 10 * levels)


def _anthimopoulos(patches: np.ndarray, train: np.ndarray, fitted: Fit, seed: int) -> Iterator[Candidate]:
    """Anthimopoulos et al., 2014: quantiles of local DCT responses with a grey histogram, and a random forest."""
    features = _chunked(dct_features, patches)
    for leaf in (1, 5, 15):
        yield fitted(
            RandomForestClassifier(200, min_samples_leaf=leaf, n_jobs=-1, random_state=seed), features, leaf=leaf
        )


def dct_features(patches: np.ndarray, side: int = 5) -> np.ndarray:
    basis = dct(np.eye(side, dtype=np.float32), axis=0, norm="ortho")
    responses = np.sort(np.abs(np.kron(basis, basis) @ _blocks(patches, side, 2).transpose(0, 2, 1)), axis=-1)
    quantiles = responses[..., np.linspace(0, responses.shape[-1] - 1, 10).astype(int)]
    return np.hstack([quantiles.reshape(len(patches), -1), _histograms(_levels(patches, 32), 32)])


def _blocks(patches: np.ndarray, side: int, stride: int) -> np.ndarray:
    """(patch, position, side²)."""
    views = np.lib.stride_tricks.sliding_window_view(patches, (side, side), axis=(1, 2))[:, ::stride, ::stride]
    return views.reshape(len(patches), -1, side**2)


def _levels(patches: np.ndarray, count: int) -> np.ndarray:
    return np.minimum(patches * count, count - 1).astype(int)


def _histograms(codes: np.ndarray, bins: int) -> np.ndarray:
    """Square roots of each patch's shares, so that Euclidean distance suits them."""
    codes = codes.reshape(len(codes), -1)
    counts = np.bincount((codes + bins * np.arange(len(codes))[:, None]).ravel(), minlength=bins * len(codes))
    return np.sqrt(counts.reshape(-1, bins) / codes.shape[1]).astype(np.float32)


def _chunked(describe: Callable[..., np.ndarray], patches: np.ndarray, *settings: Any) -> np.ndarray:
    return np.concatenate([describe(patches[at : at + _CHUNK], *settings) for at in range(0, len(patches), _CHUNK)])
