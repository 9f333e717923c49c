import pytest

import breastus.api
import lungild.api
from breastus import recipes as breast
from common.errors import InputError
from common.recipes import changed, recipe_class
from lungild import recipes as lung


@pytest.mark.parametrize(
    ("api", "recipe", "settings"),
    [
        (lungild.api, "best", {"weights": "nope"}),
        (lungild.api, "best", {"k": 2}),
        (lungild.api, "fast", {"unet_width": 8}),
        (lungild.api, "fast", {"network": "dct", "epochs": 3}),
        (lungild.api, "fast", {"split": "patch", "fold_by": "site"}),
        (lungild.api, "fast", {"epoch_size": 10, "per_class": 10}),
        (breastus.api, "fast", {"weights": "timm/resnet18.a1_in1k"}),
        (breastus.api, "best", {"width": 2}),
        (breastus.api, "fast", {"task": "malignancy", "lift": 1}),
        (breastus.api, "fast", {"partner_learning_rate": 0.1}),
    ],
)
def test_a_setting_with_no_effect_is_refused(api, recipe, settings):
    with pytest.raises(InputError, match=f"setting {list(settings)[-1]} has no effect"):
        api.load("unread", recipe=recipe, settings=settings)


def test_a_study_needs_a_setting_to_affect_only_one_row(tmp_path):
    def message(rows, settings):
        with pytest.raises(InputError) as error:
            lungild.api.study("handcrafted", "absent", tmp_path, rows=rows, settings=settings)
        return str(error.value)

    assert "absent does not exist" in message(["gangeh", "proposed"], {"epochs": 1})
    assert "no effect" in message(["gangeh"], {"epochs": 1})
    assert "no effect" in message(["gangeh", "proposed"], {"gangeh.epochs": 1})


def test_only_weights_that_are_loaded_count_as_pretrained():
    assert breast.BEST.pretrained() == ["timm/resnet18.a1_in1k", "facebook/dinov2-small"]
    assert changed(breast.BEST, {"network": "paper"}).pretrained() == []
    assert changed(lung.BEST, {"weights": "nope"}).pretrained() == []
    assert changed(lung.FAST, {"network": "vgg16", "weights": "mine"}).pretrained() == ["mine"]


def test_a_model_is_described_with_all_its_parts():
    assert all(part in breast.BEST.model_phrase() for part in ("two networks", "ResNet", "outline"))
    assert "variant (dense_units 256)" in breast.FAST.model_phrase()
    assert lung.PAPER.model_phrase() == "the network of Anthimopoulos et al. (2016)"


def test_a_run_can_name_only_a_registered_application():
    assert recipe_class("lungild") is lung.LungRecipe
    with pytest.raises(InputError, match="unknown application 'os'"):
        recipe_class("os")
