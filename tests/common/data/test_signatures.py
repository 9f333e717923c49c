import cv2
import numpy as np
import pytest

from breastus.phantom import sonogram
from common.data import signatures
from common.data.duplicates import image_print


def pictures(seed, count=40):
    look = [0.8, 0.1, 0.05, 2, 0.2, 1]
    return [sonogram(np.random.default_rng([seed, index]), look, 0, False)[0] for index in range(count)]


def codes(images):
    return np.array([image_print(image) for image in images])


@pytest.fixture(scope="module")
def known():
    images = pictures(0, 12)
    return images, signatures.of(codes(images))


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image,
        lambda image: image[:, ::-1],
        lambda image: cv2.resize(image, None, fx=1.5, fy=1.5),
        lambda image: cv2.imdecode(cv2.imencode(".jpg", image // 2 + 20)[1], cv2.IMREAD_GRAYSCALE),
    ],
)
def test_a_copy_is_known_by_its_signature(known, change):
    images, stored = known
    assert stored.shape == (12, 2, 64) and signatures.are_among(codes(map(change, images)), stored).all()


def test_another_image_of_the_same_kind_is_not(known):
    assert not signatures.are_among(codes(pictures(1, 12)), known[1]).any()
