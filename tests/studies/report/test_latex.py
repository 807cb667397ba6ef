import shutil
import string
import subprocess

import numpy as np
import pandas as pd
import pytest

from studies.report import latex

NAMES = [r"50% a_b \input{x}", "[first]", "*star", "γ (kg/m³) ±5 °C", "Año ß", "距离 Скорость"]


def test_signs_are_escaped_and_numbers_are_set_as_numbers():
    table = pd.DataFrame({"50% a_b \\": ["x & y", "--z"], "R²": [-0.5, 1.5e-17], "n": [3, np.nan]})
    lines = latex.tabular(table).splitlines()
    assert lines[0] == r"\begin{tabular}{lrr}"
    assert lines[2] == r"50\% a\_b \textbackslash{} & R$^{2}$ & n \\"
    assert lines[4] == r"x \& y & $-$0.5 & 3 \\"
    assert lines[5] == r"-{}-z & $1.5 \times 10^{-17}$ & \textendash{} \\"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_it_compiles_whatever_the_names_and_fits_the_page(tmp_path):
    names = [
        *NAMES,
        string.punctuation,
        "two\n\nparagraphs\x07",
        "".join(latex._LATEX_BY_CHARACTER),
    ]
    tables = {
        "wide": pd.DataFrame([range(len(names))], columns=names),
        "long": pd.DataFrame({"name": NAMES * 50, "value": np.linspace(-1, 1e13, 300)}),
        "empty": pd.DataFrame(columns=["input", "reason"]),
    }
    sources = {name: latex.tabular(table) for name, table in tables.items()}
    for name, source in sources.items():
        (tmp_path / f"{name}.tex").write_text(source, "utf-8")
    files = {f"{NAMES[0]} {name}": f"{name}.tex" for name in tables}
    document = latex.document(NAMES, files, {}, "".join(sources.values()))
    (tmp_path / "all.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
