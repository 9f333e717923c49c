import numpy as np

from lungild.lungs.cleaning import cleaned


def two_lungs(slices=30):
    """Probabilities and Hounsfield units."""
    probabilities = np.zeros((slices, 40, 60, 2), np.float32)
    probabilities[:, 5:30, 5:25, 0] = probabilities[:, 5:30, 35:55, 1] = 1
    return probabilities, np.where(probabilities.any(axis=-1), -850, 40).astype(np.float32)


def test_a_sound_answer_is_not_changed():
    probabilities, hu = two_lungs()
    assert np.array_equal(np.stack(cleaned(probabilities, hu, 3.0 * np.arange(30)), axis=-1), probabilities)


def test_a_stray_part_goes_unless_the_scan_is_too_short_to_tell():
    probabilities, hu = two_lungs()
    probabilities[:2, 33:38, 40:46, 1], hu[:2, 33:38, 40:46] = 1, -1000
    assert not cleaned(probabilities, hu, 3.0 * np.arange(30))[1][:, 33:].any()
    assert cleaned(probabilities, hu, 1.0 * np.arange(30))[1][:2, 33:38, 40:46].all()


def test_a_patch_with_the_wrong_side_is_renamed():
    probabilities, hu = two_lungs()
    expected = probabilities.copy()
    probabilities[4:6, 10:16, 10:16] = (0, 1)
    assert np.array_equal(np.stack(cleaned(probabilities, hu, 3.0 * np.arange(30)), axis=-1), expected)


def test_dense_tissue_follows_its_neighbours_unless_they_are_far():
    probabilities, hu = two_lungs()
    mass, dome = np.s_[10:20, 10:20, 10:20], np.s_[:6, 10:20, 40:50]
    hu[mass] = hu[dome] = 40
    probabilities[14, 10:20, 10:20] = 0  # one slice misses the mass
    probabilities[:5, 10:20, 40:50] = 0  # and one takes the dome's top
    right, left = cleaned(probabilities, hu, 3.0 * np.arange(30))
    assert (right[mass] > 0.5).all() and (left[dome] < 0.5).all()
    right, left = cleaned(probabilities, hu, 25.0 * np.arange(30))
    assert right[14, 15, 15] == 0 and left[5, 15, 45] == 1
