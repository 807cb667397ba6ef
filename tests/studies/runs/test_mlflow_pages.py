"""What MLflow says of which study is current, on what data, and of how to load its model."""

import html
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from driving import CLEAN, QUICK, answer, description_of, follow_instructions, runs_of
from mlflow import MlflowClient

from studies.cli.run_output import print_links


def client_of(result):
    return MlflowClient(result["tracking_uri"], result["tracking_uri"])


def registered_name(result):
    return result["registered_model"].removeprefix("models:/").removesuffix("@current")


def test_the_studys_page_has_its_data_and_the_chosen_models_scores(finished):
    _, result = finished
    run, chosen = client_of(result).get_run(result["run_id"]), result["models"][result["chosen"]]
    assert run.data.metrics["cv_rmse"] == chosen["cv"]["rmse"]
    assert run.data.metrics["test_rmse"] == chosen["test"]["rmse"]
    (dataset,) = (each.dataset for each in run.inputs.dataset_inputs)
    assert (dataset.name, json.loads(dataset.profile)["num_rows"]) == (CLEAN.name, 60)
    assert "clean.csv, 60 rows" in run.data.tags["mlflow.note.content"]


def test_the_studys_page_says_whose_scores_it_has_and_names_the_alias(finished):
    _, result = finished
    page = html.unescape(description_of(result["run_id"], result["tracking_uri"]))
    assert f"those of the chosen model, {result['chosen']}," in page
    assert result["registered_model"] in page


def test_the_list_of_studies_has_the_error_of_the_model_that_answers(finished):
    _, result = finished
    run = client_of(result).get_run(result["run_id"]).data
    assert run.tags["answering"] == result["answering"]
    answering = result["models"][result["answering"]]
    assert run.metrics["answering_test_rmse"] == answering["test"]["rmse"]
    assert (run.metrics["trials"], run.params["seed"]) == (6, "0")


def test_the_program_on_a_page_prints_the_bound_in_a_narrow_terminal(finished):
    _, result = finished
    printed = follow_instructions(description_of(result["run_id"], result["tracking_uri"]))
    with pd.option_context("display.max_columns", 4):
        assert "upper" in str(printed) and "..." not in str(printed)


def test_a_run_prints_the_address_that_serving_needs(finished, capsys):
    _, result = finished
    print_links(result | {"tracking_uri": "http://127.0.0.1:5000"}, Path())
    assert result["registered_model"] in capsys.readouterr().out


def test_the_chosen_and_the_answering_model_are_marked(finished):
    _, result = finished
    marks = {run.info.run_name: run.data.tags.get("mark", "") for run in runs_of(result)}
    for mark in ("chosen", "answering"):
        assert [name for name in marks if mark in marks[name]] == [result[mark]]


def test_records_too_few_for_forests_still_register_a_model(empty_store, tmp_path):
    few = tmp_path / "few.csv"
    few.write_text("\n".join(CLEAN.read_text().splitlines()[:13]))
    result = answer("--data", few, "--home", tmp_path, "--tracking-uri", empty_store)
    assert list(result["links"]) == ["studies"]
    assert sorted(run.data.tags["kind"] for run in runs_of(result)) == ["for use", "study"]
    site = client_of(result).get_registered_model(registered_name(result))
    assert follow_instructions(site.description).eval("upper > prediction").all()


def test_trials_have_their_own_experiment_and_the_best_is_marked(finished):
    _, result = finished
    trials = [run for run in runs_of(result) if run.data.tags["kind"] == "trial"]
    assert result["experiment_id"] not in {run.info.experiment_id for run in trials}
    best = min(trials, key=lambda run: run.data.metrics["cv_rmse"])
    assert [run.info.run_id for run in trials if run.data.tags["best"] == "true"] == [
        best.info.run_id
    ]
    assert best.info.run_name.startswith("best: trial")


@pytest.mark.usefixtures("blank_model_figures")
def test_the_mark_and_the_alias_follow_the_study_run_last(finished, home, tmp_path):
    first = answer("--data", CLEAN, *QUICK, "--home", home)
    client = client_of(first)
    tags = {"kind": "study", "site": "another", "current": "true"}
    client.create_run(first["experiment_id"], tags=tags, run_name="current: elsewhere")
    client.update_run(first["run_id"], name="current: my own name")

    def state():
        runs = client.search_runs([first["experiment_id"]], "tags.kind = 'study'")
        version = client.get_model_version_by_alias(registered_name(first), "current")
        return {run.info.run_name for run in runs}, version.run_id

    def standing(result):
        """What each of a study's pages calls it: its models, its charts, and the Models tab."""
        runs = [run for run in runs_of(result) if run.data.tags["kind"] in ("model", "for use")]
        said = {run.data.tags["of_study"] for run in runs}
        for view in ("weightings", "trials"):
            link = result["links"][view]
            experiment, key = re.search(r"experiments/(\d+).*ShareKey=([\w-]+)", link).groups()
            saved = client.get_experiment(experiment).tags[f"mlflow.sharedViewState.{key}"]
            said.add(json.loads(saved)["compareRunSections"][0]["name"])
        model = client.get_logged_model(result["model_uri"].removeprefix("models:/"))
        return said | {model.tags["mlflow.source.name"].replace("∕", "/")}

    # Users' text in every script, with the marks that MLflow's names and Markdown give a meaning.
    name = "北坑/'खदान': 100% *new*.v2"
    edited = tmp_path / "北坑 <b>#2.csv"
    edited.write_text("\n".join(CLEAN.read_text().splitlines()[:-3]))
    second = answer("--data", edited, *QUICK, "--home", home, "--study", name)
    assert second["registered_model"] == first["registered_model"]
    names = {"earlier: my own name", f"current: {name}", "current: elsewhere"}
    assert state() == (names, second["model_run_id"])
    assert standing(first) == {f"earlier: {first['study']}"}
    assert standing(second) == {f"current: {name}"}
    description = description_of(second["run_id"], second["tracking_uri"])
    assert "北坑" in description and "<b>" not in description and "*new*" not in description

    assert answer("--data", CLEAN, *QUICK, "--home", home) == first
    names = {"current: my own name", f"earlier: {name}", "current: elsewhere"}
    assert state() == (names, first["model_run_id"])
    assert standing(first) == {f"current: {first['study']}"}
    assert standing(second) == {f"earlier: {name}"}
    assert len(client.search_model_versions()) == 2


def test_a_study_of_the_site_from_another_machine_becomes_earlier(finished, home):
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    site = client.get_run(finished[1]["run_id"]).data.tags["site"]
    tags = {"kind": "study", "site": site, "study": "theirs", "wrf.study_id": "theirs"}
    theirs = client.create_run(finished[1]["experiment_id"], tags=tags, run_name="current: theirs")
    answer("--data", CLEAN, *QUICK, "--home", home)
    assert client.get_run(theirs.info.run_id).info.run_name == "earlier: theirs"


def test_each_pages_instructions_load_a_model_after_the_home_has_moved(home, tmp_path):
    answer("--data", CLEAN, *QUICK, "--home", home)
    moved = shutil.move(home, tmp_path / 'Año "nuevo" 100%')
    result = answer("--data", CLEAN, *QUICK, "--home", moved)
    uri = result["tracking_uri"]
    site = client_of(result).get_registered_model(registered_name(result))
    pages = [description_of(result[run], uri) for run in ("run_id", "model_run_id")]
    for description in (*pages, site.description):
        assert follow_instructions(description).eval("upper > prediction").all()
    assert not home.exists()


def test_a_description_that_the_user_wrote_is_kept(finished, home):
    uri, run_id = f"sqlite:///{home}/mlflow.db", finished[1]["run_id"]
    MlflowClient(uri).set_tag(run_id, "mlflow.note.content", "Checked by the shotfirer.")
    answer("--data", CLEAN, *QUICK, "--home", home)
    assert description_of(run_id, uri) == "Checked by the shotfirer."


def test_a_registered_model_that_was_deleted_is_registered_again(finished, home):
    uri = f"sqlite:///{home}/mlflow.db"
    MlflowClient(uri, uri).delete_registered_model(registered_name(finished[1]))
    result = answer("--data", CLEAN, *QUICK, "--home", home)
    version = client_of(result).get_model_version_by_alias(registered_name(result), "current")
    assert version.run_id == result["model_run_id"]
