import shutil

import numpy as np
import pandas as pd
import pytest

from breastus import api
from common.errors import InputError
from common.files import digest
from tests.builders import manifest_of, saved


@pytest.fixture
def data(breast_data, tmp_path):
    return saved(manifest_of(breast_data).head(2).assign(surgeon="Quixote", id=["a/1", "A_1"]), tmp_path / "data")


def test_only_what_predict_wrote_is_replaced(breast_run, data, tmp_path):
    run = shutil.copytree(breast_run, tmp_path / "run")
    (tmp_path / "notes.csv").write_text("id,prediction\n1,mine\n")
    before = digest(tmp_path)
    for out in (data / "manifest.csv", run / "predictions.csv", run / "fold-1/model.keras"):
        with pytest.raises(InputError, match="is the input"):
            api.predict(run, data, out=out, overwrite=True)
    with pytest.raises(InputError, match="add --overwrite"):
        api.predict(run, data, out=tmp_path / "notes.csv")
    assert digest(tmp_path) == before

    for _ in range(2):
        api.predict(run, data, out=tmp_path / "answers.csv", heatmaps=tmp_path / "heat")
    answers, pictures = pd.read_csv(tmp_path / "answers.csv"), list(tmp_path.glob("heat/*"))
    assert "device" in answers and "surgeon" not in answers and len({file.name.lower() for file in pictures}) == 2
    answers.assign(biopsy="done").to_csv(tmp_path / "answers.csv", index=False)
    shutil.copy(pd.read_csv(data / "manifest.csv")["mask"][0], pictures[0])
    for option in ({"out": tmp_path / "answers.csv"}, {"heatmaps": tmp_path / "heat"}):
        with pytest.raises(InputError, match="add --overwrite"):
            api.predict(run, data, **option)


def test_the_python_call_takes_a_run_one_path_and_numpy_boxes(breast_run, breast_data):
    image, mask = (breast_data / folder / "phantom001-1.png" for folder in ("images", "masks"))
    box = api.read_lesion(image, mask).box
    wanted = api.predict(breast_run.folder, [image], boxes=[box])
    assert api.predict(breast_run, str(image), boxes=np.array([box])).equals(wanted)
    assert api.predict(breast_run, image, masks=str(mask))["id"].tolist() == ["phantom001-1"]
    for images, boxes in ((np.zeros((9, 9)), ()), (None, ()), ([], ()), (image, [1, 2, 3]), (image, "box")):
        with pytest.raises(InputError):
            api.predict(breast_run, images, boxes=boxes)
