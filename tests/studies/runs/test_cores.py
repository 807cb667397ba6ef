import subprocess
import sys
from pathlib import Path

import pytest
from driving import CLEAN, QUICK, answer


@pytest.mark.filterwarnings("error:The other processes failed")
def test_a_run_is_the_same_on_one_core_and_on_two(finished, tmp_path):
    def made(home, result):
        scores = {name: model | {"run_id": None} for name, model in result["models"].items()}
        files = sorted(
            path.read_bytes() for kind in ("png", "csv") for path in home.rglob(f"*.{kind}")
        )
        return scores, result["best_params"], result["coverage"], result["advice"], files

    on_two = answer("--data", CLEAN, *QUICK, "--jobs", 2, "--home", tmp_path)
    assert made(tmp_path, on_two) == made(*finished)  # `finished` had one core
    assert Path(on_two["report"]).read_bytes() == Path(finished[1]["report"]).read_bytes()


@pytest.mark.parametrize(("kind", "data"), [("ppv", ("--data", CLEAN)), ("backfill", ())])
@pytest.mark.slow
def test_a_comparison_is_the_same_on_one_core_and_on_two(tmp_path, kind, data):
    def made_with(jobs):
        home = tmp_path / str(jobs)
        command = ("compare", *data, *QUICK, "--repeats", 1, "--sampler-seeds", 1)
        result = answer(*command, "--jobs", jobs, "--home", home, kind=kind)
        files = sorted(
            path.read_bytes() for kind in ("png", "csv") for path in home.rglob(f"*.{kind}")
        )
        return result["verdicts"], result["coverage"], files, Path(result["report"]).read_bytes()

    one, two = made_with(1), made_with(2)
    assert len(one[2]) > 100 and one == two


def test_mlflow_is_imported_only_when_there_is_a_store_to_check(tmp_path):
    program = (
        "import sys, pathlib; from studies.runs import steps\n"
        "uri = f'sqlite:///{sys.argv[1]}'\n"
        "steps.check_tracking(uri); print('mlflow' in sys.modules, flush=True)\n"
        "pathlib.Path(sys.argv[1]).mkdir(); steps.check_tracking(uri)"
    )
    command = [sys.executable, "-c", program, tmp_path / "mlflow.db"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.stdout == "False\n" and "is a folder" in ended.stderr
