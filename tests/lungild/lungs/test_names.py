import pytest

from lungild.lungs.names import is_lung_name, lobe_of


@pytest.mark.parametrize(
    ("name", "lobe"),
    [
        ("lung_upper_lobe_left", "left_upper_lobe"),
        ("Superior lobe of right lung", "right_upper_lobe"),
        ("RightLowerLobe", "right_lower_lobe"),
        ("L lower lobe", "left_lower_lobe"),
        ("Lung_RML", "right_middle_lobe"),
        ("middle lobe", "right_middle_lobe"),
        ("LLL", "left_lower_lobe"),
        ("lingula", "left_upper_lobe"),
        ("Lung L", None),
        ("lungs", None),
        ("upper lobe", None),
        ("lobe 3", None),
    ],
)
def test_lungs_and_lobes(name, lobe):
    assert is_lung_name(name) and lobe_of(name) == lobe


@pytest.mark.parametrize("name", ["lung_vessels", "liver left lobe", "Lungs-GTV", "ground glass RUL", "left", "10"])
def test_other_structures(name):
    assert not is_lung_name(name) and lobe_of(name) is None
