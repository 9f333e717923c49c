"""Run folders that earlier releases wrote, from phantoms, with the answers that they gave then."""

import json
import shutil
from pathlib import Path

import pytest

import breastus.api
import lungild.api
from common import recipes, run_writer, runs
from common.errors import InputError
from common.report.page import write_report


@pytest.fixture(scope="module", params=sorted(Path(__file__).parent.glob("released/*.zip")), ids=lambda path: path.stem)
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(request.param, folder)
    return folder, json.loads((folder / "answers.json").read_text())


@pytest.mark.parametrize("run", ["lung-patches", "lung-unet"])
def test_lung_runs_map_as_they_did(released, run, tmp_path):
    folder, answers = released
    quantities = lungild.api.map_scans(
        folder / run, folder / "chest.nii.gz", tmp_path, lungs=folder / "lungs.nii.gz"
    ).quantities
    assert quantities.query("region == 'lung'")["percent"].tolist() == pytest.approx(answers[run], abs=0.1)


def assert_holds(answer, earlier):
    assert {name: answer[name] for name in earlier} == pytest.approx(earlier, abs=1e-4)


# `breast-best` has that recipe's two networks, outline model and second head, on a small network.
@pytest.mark.parametrize("run", ["breast", "breast-best"])
def test_a_breast_run_predicts_as_it_did(released, run):
    folder, answers = released
    lesion = breastus.api.read_lesion(folder / "lesion.png", folder / "outline.png")
    assert_holds(breastus.api.Predictor(folder / run)(lesion), answers[run])


def test_a_model_file_opens_in_its_run_folder_and_a_run_exports(released, tmp_path):
    folder, answers = released
    lesion = breastus.api.read_lesion(folder / "lesion.png", folder / "outline.png")
    for model in (
        folder / "breast-best/model.keras",
        breastus.api.export(folder / "breast-best", tmp_path / "a.keras"),
    ):
        assert_holds(breastus.api.Predictor(model)(lesion), answers["breast-best"])


def test_they_are_evaluated_and_reported(released, tmp_path):
    from breastus.phantom import write_phantoms

    folder, _ = released
    run = breastus.api.evaluate(folder / "breast", write_phantoms(tmp_path / "new", patients=8, seed=9), tmp_path / "a")
    page = write_report([folder, run.folder], tmp_path / "report.html").read_text()
    assert run.metrics["auc"] > 0.8 and page.count("<h2>") == 5


def test_a_studys_stored_rows_still_count_as_of_the_same_data(released, breast_run):
    """A study compares its rows' `data` records whole, so a new key there would drop every stored row."""
    assert breast_run.info["data"].keys() == runs.read_record(released[0] / "breast")["data"].keys()


def test_a_setting_added_since_counts_as_its_default(released, tmp_path):
    run = runs.Run.open(shutil.copytree(released[0] / "breast", tmp_path / "run"))
    settings = recipes.stored(run.recipe)
    del run.info["recipe"]["degrees"]
    (run.folder / "run.json").write_text(json.dumps(run.info))

    def claim(**changes):
        with run_writer.claimed(
            run.folder, run.info | {"recipe": settings | changes}, run.recipe, inputs=(), overwrite=False
        ):
            assert runs.is_finished(run.folder)

    claim()
    with pytest.raises(InputError, match=r"other degrees \(0\)"):
        claim(degrees=5)
