"""A paper's own forest, on the researcher's own split."""

from dataclasses import replace

import numpy as np
import optuna
import pandas as pd
import pytest
from driving import CLEAN, answer, artifact

from studies.ppv import STUDY
from studies.runs.candidates import Procedure
from studies.runs.plan import Plan, gather_records
from studies.spec.options import Options, options_from, values_in_command
from wrf import InputError, SearchSpace, WeightedForestRegressor, weights
from wrf.samplers import WOASampler

SITE = pd.read_csv(CLEAN)
HELD = (SITE["Blast No"] % 3 == 0).to_numpy()
MARKED = SITE.assign(Use=np.where(HELD, "test", "train"))


def plan_of(table=MARKED, **options):
    chosen = Options(table, **options)
    return Plan(STUDY, chosen, gather_records(STUDY, chosen))


@pytest.mark.usefixtures("blank_model_figures")
def test_fixed_settings_and_a_split_column_score_exactly_that_forest_on_those_rows(tmp_path):
    MARKED.to_csv(tmp_path / "site.csv", index=False)
    forest = ("--trees", 51, "--depth", 7, "--gamma", 0.08, "--split-column", "use")
    swarm = ("--swarm-size", 12, "--iterations", 30)
    result = answer("--data", tmp_path / "site.csv", *forest, *swarm, "--home", tmp_path)
    assert result["best_params"] == {"n_estimators": 51, "max_depth": 7, "gamma": 0.08}
    assert (result["trials"], result["swarm_rules"]) == (1, "published")

    X, y = SITE[result["inputs"]], SITE[result["target"]].to_numpy()
    grown = WeightedForestRegressor(51, 7, random_state=0).fit(X[~HELD], y[~HELD])
    each = grown.trees_.predict_each(X.to_numpy())
    for name in ("uniform", "exact", "woa", "tsa"):
        expected = each @ weights.solve(each[~HELD], y[~HELD], name, 0.08, 12, 30, seed=0)
        model = result["models"][name]
        logged = pd.read_csv(artifact(result, model["run_id"], "predictions.csv"))
        assert list(logged["split"]) == list(MARKED["Use"])
        assert list(logged["predicted"]) == pytest.approx(expected)
        assert model["test"]["mae"] == pytest.approx(np.abs(expected - y)[HELD].mean())


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"space": SearchSpace(trees=51)}, "--trees=51"),
        ({"space": SearchSpace(depth=7)}, "--depth=7"),
        ({"space": SearchSpace(gamma=0)}, "--gamma=0.0"),
        ({"swarm_size": 50}, "--swarm-size=50"),
        ({"iterations": 50}, "--iterations=50"),
        ({"swarm_rules": "improved"}, "--swarm-rules=improved"),
        ({"forest": "mixed"}, "--forest=mixed"),
        ({"split_column": "Use"}, "--split-column=Use"),
    ],
)
def test_each_setting_makes_a_study_of_its_own_which_its_command_repeats(options, flag):
    assert plan_of(**options).name != plan_of().name
    assert plan_of(**options).command(100) == [flag]


def test_an_input_with_a_comma_survives_the_command():
    table = MARKED.assign(**{"Burden, front": np.arange(len(MARKED)) % 7})
    inputs = [*plan_of().records.schema.inputs, "Burden, front"]
    command = plan_of(table, inputs=inputs).command(100)
    assert options_from(STUDY.layout, values_in_command(command)).inputs == inputs


def test_other_marks_make_another_study():
    other = MARKED.assign(Use=np.where(SITE["Blast No"] % 3 == 1, "test", "train"))
    assert plan_of(other, split_column="Use").name != plan_of(split_column="Use").name


@pytest.mark.parametrize(
    ("asked", "of_weights", "of_sampler"),
    [(None, "published", "improved"), ("improved",) * 3, ("published",) * 3],
)
def test_the_swarm_rules_reach_the_weights_and_the_sampler(asked, of_weights, of_sampler):
    plan = plan_of(swarm_rules=asked, folds=2, space=SearchSpace(4))
    search = Procedure.of(plan).tuner(plan.train)
    tried = search.run_in_memory(12, "woa", 0)
    sampler = WOASampler(seed=0, search_space=tried[0].distributions, rules=of_sampler)
    study = optuna.create_study(sampler=sampler)
    for trial in tried:
        again = study.ask(trial.distributions)
        assert again.params == trial.params
        study.tell(again, trial.value)
    assert plan.swarm_rules == search.rules == of_weights
    assert replace(plan, original_swarm_rules="improved").swarm_rules == (asked or "improved")


def test_a_bound_that_is_marked_for_testing_is_not_trained_on():
    table = MARKED.astype({"PPV (mm/s)": str})
    table.loc[table["Blast No"].isin([3, 4]), "PPV (mm/s)"] = "<2"
    plan = plan_of(table, split_column="Use")
    assert list(plan.train.with_censored().lines) == list(plan.records.lines[~HELD])
    assert len(plan.measured.with_censored()) == len(table)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (MARKED.assign(Use="train"), {}, "60 measured rows for training and 0 for testing"),
        (MARKED, {"test_size": 0.3}, "Give one"),
        (MARKED[:12], {}, "Too few rows"),
        (MARKED.assign(**{"PPV (mm/s)": 5.0}), {}, "never varies"),
        (MARKED, {"swarm_size": 2}, "--swarm-size must be from 3"),
        (MARKED, {"test_size": "0.3"}, "--test-size must be from 0.05 to 0.5, not '0.3'"),
        (MARKED, {"repeats": None}, "--repeats must be from 1"),
    ],
)
def test_a_protocol_that_cannot_be_followed_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        plan_of(table, split_column="Use", **options)


def test_a_negative_whole_number_given_as_text_is_refused_for_its_range():
    with pytest.raises(InputError, match="--seed must be from 0"):
        options_from(STUDY.layout, {"seed": "-1"})
