import io
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image

from lungild.maps import captions, lettering, painting
from lungild.maps.colours import rgb
from lungild.maps.overlays import CAUTION, THUMBNAIL_PX, picture, thumbnails
from lungild.maps.planes import choose_planes
from tests.lungild.maps.drawn import CONSOLIDATION, GROUND_GLASS, drawn_map

WHOLE = np.s_[:, :]


def opened(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def where(image, colour, tolerance=0):
    return np.nonzero(np.abs(image.astype(int) - rgb(colour)).max(axis=2) <= tolerance)


def test_patterns_equal_their_swatches_whatever_their_density_and_healthy_lung_is_grey():
    result = drawn_map()
    image = painting.axial(result, 3, WHOLE, (100, 80))
    assert (image[GROUND_GLASS] == rgb(result.colours[1])).all()
    assert (image[CONSOLIDATION] == rgb(result.colours[2])).all()
    assert np.ptp(image[result.labels[3] == 1], axis=1).max() == 0


def test_the_coronal_view_has_true_proportions_with_uneven_gaps():
    result = drawn_map([0, 40, 60, 70, 80], diseased=[1])  # that slice reaches from 35 to 65 mm below the top
    planes = choose_planes(result)
    rows, columns = where(painting.coronal(result, planes, (200, 105)), result.colours[2], 20)
    assert (rows.min(), rows.max() + 1) == (35, 65)
    assert np.ptp(columns) + 1 == 40 and columns.min() > 100  # 40 mm wide, in the left lung


def test_thumbnails_show_the_patterns_with_the_patients_right_on_the_left():
    result = drawn_map()
    images = {name: opened(content) for name, content in thumbnails(result).items()}
    assert [image.shape[1::-1] for image in images.values()] == [THUMBNAIL_PX, THUMBNAIL_PX]
    assert where(images["axial"], result.colours[1], 12)[1].max() < 128
    assert where(images["axial"], result.colours[2], 12)[1].min() > 128
    assert where(images["coronal"], result.colours[2], 12)[0].min() > 96  # a low slice


def test_in_a_thumbnail_lung_that_the_mask_has_missed_does_not_look_healthy():
    result = drawn_map(diseased=[])
    result.lungs[:, :, 50:] = result.labels[:, :, 50:] = 0
    in_mask, missed = opened(thumbnails(result)["axial"])[96, [80, 176]]
    assert np.ptp(in_mask) < 5 and np.ptp(missed) > 50


def test_a_single_slice_has_no_coronal_view():
    result = drawn_map([0], diseased=[0])
    assert list(thumbnails(result)) == ["axial"]
    assert len(where(opened(picture(result)), result.colours[1], 5)[0]) > 5000


def test_an_empty_mask_and_no_numbers_still_give_a_picture():
    nothing = np.zeros((2, 80, 100), np.uint8)
    result = drawn_map([0, 5], diseased=[], lungs=nothing, labels=nothing, quantities=None, densities=None)
    assert (opened(picture(result)) == 236).mean() > 0.2  # soft tissue in the lung window


def test_the_numbers_are_the_whole_lungs():
    result = drawn_map()
    assert captions.whole_lung(result) == {"Lung volume": "2,000 ml", "Mean density": "−801 HU"}
    assert captions.legend(result)[1] == captions.LegendEntry("ground_glass", result.colours[1], "20.0%", "400 ml")
    assert captions.regions(result)[1] == captions.RegionRow("right upper", "–", ["90.0%", "10.0%", "0.0%"])


def test_the_picture_holds_the_name_and_the_numbers():
    result = drawn_map([0], diseased=[0])
    quantities = result.quantities.assign(percent=33.3)
    changes = [{}, {"name": "患者"}, {"name": "病人"}, {"quantities": quantities}, {"densities": None}]
    assert len({picture(drawn_map([0], diseased=[0], **change)) for change in changes}) == len(changes)


def test_a_long_caution_is_written_whole():
    def ink(caution):
        above_the_slice = opened(picture(drawn_map([0], diseased=[], cautions=[caution])))[:500]
        return len(where(above_the_slice, CAUTION, 60)[0])

    sentence = "The lungs are cut off at the base. "
    assert ink(sentence * 20) - ink("") == pytest.approx(20 * (ink(sentence) - ink("")), rel=0.05)


@pytest.mark.parametrize("text", ["many short words " * 20, "Пациент_" * 40])
def test_lines_fit_and_lose_nothing(text):
    lines, font = lettering.lettered(text, 20, 300)
    assert max(map(font.getlength, lines)) <= 300
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


def test_letters_that_the_usual_font_lacks_come_from_another_or_are_spelled_out(monkeypatch):
    stix = str(Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf"))
    monkeypatch.setattr(lettering, "_installed_fonts", lambda: [stix])
    lines, font = lettering.lettered("の 肺", 20, 300)
    assert (lines, font.path) == (["の [U+80BA]"], stix)
