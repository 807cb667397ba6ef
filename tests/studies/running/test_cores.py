from pathlib import Path

import pytest
from driving import CLEAN, QUICK, answer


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
