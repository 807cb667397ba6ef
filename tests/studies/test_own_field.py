import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from driving import QUICK

PILES = Path(__file__).parents[2] / "examples" / "piles.py"


def test_a_users_own_field_is_saved_and_loaded_in_another_process(tmp_path):
    def piles(script, *words):
        command = [sys.executable, script, *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    depth = np.random.default_rng(0).uniform(5, 30, 60).round(1)
    pd.DataFrame({"Depth (m)": depth, "Capacity": 40 * depth + np.resize([90, -90, 0], 60)}).to_csv(
        tmp_path / "piles.csv", index=False
    )
    piles(PILES, "--data", "piles.csv", *QUICK)
    renamed = tmp_path / "renamed.py"
    renamed.write_text(PILES.read_text().replace("PilePredictor", "CapacityModel"))
    (tmp_path / "planned.csv").write_text("Depth (m)\n20\n")
    answer = pd.read_csv(io.StringIO(piles(renamed, "predict", "--data", "planned.csv")))
    assert answer["prediction"].item() == pytest.approx(800, rel=0.15)
    assert answer["lower"].item() < answer["prediction"].item()
