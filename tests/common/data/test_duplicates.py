import cv2
import numpy as np
import pytest

from common.data.duplicates import image_print, matches


def alike(first, second):
    return bool(list(matches(image_print(first)[None], image_print(second)[None])))


def test_one_layout_with_other_noise_is_another_image():
    layout = np.full((256, 256), 200, np.uint8)
    for x in (70, 186):
        cv2.ellipse(layout, (x, 128), (48, 95), 0, 0, 360, 40, cv2.FILLED)
    first, second = (layout + np.random.default_rng(seed).normal(0, 5, layout.shape) for seed in (0, 1))
    assert alike(first, first + 10) and not alike(first, second)


@pytest.mark.parametrize("folder", ["BUSBRA/Images", "medseg/images"])
def test_real_copies_are_found_and_real_neighbours_are_not(real_data, folder):
    images = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in sorted((real_data / folder).iterdir())[:60:3]]
    for image, other in zip(images, images[::-1], strict=True):
        smaller = cv2.resize(image, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)
        compressed = cv2.imdecode(cv2.imencode(".jpg", smaller, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], 0)
        assert alike(image, compressed) and not alike(image, other)
