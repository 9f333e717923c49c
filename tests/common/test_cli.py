import subprocess
import sys

import pytest
import typer

import breastus.cli
import lungild.cli


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--recipe", "fsat"], "Did you mean 'fast'"),
        (["--set", "epoch=3"], "Did you mean 'epochs'"),
        (["--set", "epochs=many"], "epochs cannot be 'many'"),
        (["--set", "epochs"], "epochs=VALUE"),
        (["--set", "learning_rate=nan"], "learning_rate cannot be"),
        (["--task", "histo"], "'histology' or 'malignancy'"),
        (["--folds", "1"], "at least 2"),
        (["--folds", "99"], "from 2 to 60"),
        (["--seed", "-1"], "--seed"),
        (["--set", "fold_by=devise"], "Did you mean 'device'"),
    ],
)
def test_a_mistake_gives_status_2_and_its_mend(command, breast_data, tmp_path, arguments, message):
    status, _, errors = command("breastus", "cv", breast_data, "--out", tmp_path / "run", *arguments)
    assert status == 2 and message in errors and not (tmp_path / "run").exists()


def test_the_wrong_applications_run_and_missing_data(command, lung_run, tmp_path):
    assert "is a lungild run" in command("breastus", "predict", lung_run.folder, "a.png")[2]
    assert "does not exist" in command("lungild", "check", tmp_path / "absent")[2]
    assert "no manifest.csv" in command("lungild", "check", tmp_path)[2]
    assert "no finished run" in command("lungild", "report", tmp_path)[2]


@pytest.mark.parametrize("cli", [lungild.cli, breastus.cli])
def test_every_command_has_an_example(cli):
    assert all("Example:" in command.epilog for command in typer.main.get_command(cli.app).commands.values())


def test_light_commands_do_not_import_tensorflow(lung_data, breast_data, lung_run, tmp_path):
    script = f"""if True:
        import sys, lungild.cli as lung, breastus.cli as breast
        lung.app(["--help"], standalone_mode=False)
        assert "numpy" not in sys.modules
        lung.app(["info", r"{lung_data}/scans/phantom01.nii.gz"], standalone_mode=False)
        lung.app(["check", r"{lung_data}"], standalone_mode=False)
        breast.app(["check", r"{breast_data}"], standalone_mode=False)
        lung.app(["report", r"{lung_run.folder}", "--out", r"{tmp_path}/report.html"], standalone_mode=False)
        assert "tensorflow" not in sys.modules and "keras" not in sys.modules
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
