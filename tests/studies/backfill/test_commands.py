import io
import json

import pandas as pd
import pytest
from click.testing import CliRunner

from studies.backfill import STUDY
from studies.cli.main import command_line


@pytest.mark.usefixtures("blank_model_figures")
def test_a_mix_from_the_command_line_has_the_bound_that_predict_gives(tmp_path):
    def ask(*words):
        result = CliRunner().invoke(command_line(STUDY), [*map(str, words), "--home", tmp_path])
        assert result.exit_code == 0, result.output
        return result.stdout

    ask("--trials", 2, "--folds", 2, "--jobs", 1)
    question = ["mix", "--strength", "1 MPa", "--age", 14, "--set", "cement type=Portland"]
    assert "All with Cement type = Portland" in ask(*question, "--chart", tmp_path / "mix.png")
    assert (tmp_path / "mix.png").read_bytes().startswith(b"\x89PNG")

    safer = json.loads(ask(*question, "--safety-factor", 1.2, "--max-solids", 70, "--json"))
    assert safer["required"] == pytest.approx(1.2)
    assert max(mix["Solids content"] for mix in safer["mixes"]) <= 0.7

    mixes = pd.DataFrame(json.loads(ask(*question, "--cost", 140, "--json"))["mixes"])
    assert mixes["lower"].min() >= 1
    assert mixes["cost_per_tonne"].to_numpy() == pytest.approx(1.4 * mixes["binder_percent"])
    mixes.iloc[:, :5].to_csv(tmp_path / "plan.csv", index=False)
    predicted = pd.read_csv(io.StringIO(ask("predict", "--data", tmp_path / "plan.csv")))
    assert predicted["lower"].to_numpy() == pytest.approx(mixes["lower"])
