import numpy as np
import pytest

from common.networks import graphs, inference
from common.networks.trained import TrainedModel
from lungild import api
from lungild.data.patches import PATTERNS
from lungild.phantom import write_phantoms
from lungild.recipes import LungRecipe


def test_a_few_scans_in_the_seven_patterns_start_from_builtin(tmp_path):
    data = write_phantoms(tmp_path / "data", patients=6, slices=1, seed=3)
    run = api.train(data, tmp_path / "run", start_from="builtin", settings={"epochs": 1, "epoch_size": 16})
    source, tuned = (TrainedModel.open(model, LungRecipe) for model in ("builtin", run))
    assert tuned.classes == PATTERNS and tuned.synthetic and source.cautions and not tuned.cautions
    assert len(graphs.heads(tuned.networks[0])) == len(graphs.heads(source.networks[0]))
    before, after = (graphs.first_kernels(model.networks[0]) for model in (source, tuned))
    assert 0 < np.abs(before - after).max() < 0.01


@pytest.mark.slow
def test_builtin_gives_the_same_map_in_onnx_runtime(tmp_path):
    import onnxruntime

    session = onnxruntime.InferenceSession(api.export("builtin", tmp_path / "patterns.onnx"))
    model, rng = TrainedModel.open("builtin", LungRecipe), np.random.default_rng(0)
    hu, lung = rng.normal(-600, 200, (1, 40, 56, 1)).astype(np.float32), np.zeros((1, 40, 56, 1), np.float32)
    lung[:, 5:30, 4:25] = 1
    (found,) = session.run(None, {"hu": hu, "lung": lung})
    assert np.allclose(found, inference.predict(model.in_float32(), (hu, lung), model.recipe.flip), atol=1e-3)
