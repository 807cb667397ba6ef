from types import SimpleNamespace

import pandas as pd

from studies.runs.papers import verdict_sentence
from wrf.verdict import verdicts


def test_the_sentence_is_about_the_model_that_answers():
    errors = pd.DataFrame({"rf": [2, 2.1, 2, 2.1], "chosen": 1, "stacked": 1, "own": 3, "mean": 4})
    found = SimpleNamespace(errors=errors, verdicts=verdicts(errors, "rf", 4))
    of_chosen, of_own = verdict_sentence(found, None), verdict_sentence(found, "own")
    assert "in 4 of 4 folds" in of_chosen and "is: better" in of_chosen
    assert "own had less error than a plain forest in 0 of 4" in of_own and "is: worse" in of_own
    assert of_own.endswith("on its own: stacked.")
