import click
import pandas as pd
import pytest

from studies.cli.output import print_table


@pytest.mark.parametrize("width", [50, 80, 120])
def test_a_narrow_terminal_breaks_no_word_and_no_amount(width, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", str(width))
    charges = {f"largest charge {place}": f"{place}54.39 kg" for place in range(1, 9)}
    row = {"receptor": "Rose Cottage", "frequency": "8.97 to 20.8 Hz (recorded there)", **charges}
    print_table(pd.DataFrame([row]), "Title")
    printed = click.unstyle(capsys.readouterr().out)
    assert max(map(len, printed.splitlines())) <= width
    assert all(charge in printed for charge in charges.values())
    assert {"frequency", "largest", "(recorded", "20.8"} <= set(printed.split())
    assert printed.count("Rose Cottage") == printed.count("receptor") > printed.count("Title") == 1
