import io
import json
import os
import pkgutil
import zipfile
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.preprocessing import FunctionTransformer

import studies.model_file  # noqa: F401  (it registers the fields' tags)
from studies import stored
from wrf import InputError, StackedForestRegressor, WeightedForestRegressor
from wrf.saving.archive import load_model, save_model
from wrf.saving.tags import MIGRATIONS, TAGS, class_of, tag_of

X, y = make_friedman1(60, 5, random_state=0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


def rewrite(path, files, version=b"2"):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        archive.comment = version


@pytest.mark.parametrize(
    "model",
    [
        WeightedForestRegressor(5),
        StackedForestRegressor(0),
        GradientBoostingRegressor(n_estimators=3),
    ],
)
def test_a_model_predicts_the_same_after_loading(model, path):
    save_model(model.fit(X, y), path)
    assert np.array_equal(load_model(path).predict(X), model.predict(X))


def test_plain_values_come_back_as_they_were(path):
    table = pd.DataFrame({"a": [1.5, np.nan], "b": pd.Series(["é", np.nan], dtype=object)})
    values = {1: (np.inf, "x"), "tag": [None, True, {"tuple": 2}]}
    save_model([values, table], path)
    assert load_model(path)[0] == values
    pd.testing.assert_frame_equal(load_model(path)[1], table)


def test_no_file_names_a_class_or_a_module(path):
    save_model(StackedForestRegressor(0).fit(X, y), path)
    text = zipfile.ZipFile(path).read("manifest.json").decode()
    assert not [word for word in ("wrf.", "Regressor", "Standardiser") if word in text]


def test_a_renamed_class_with_a_new_field_reads_and_writes_the_same_file(path):
    @stored("test-pile")
    @dataclass
    class Pile:
        depth: float

    save_model(Pile(12.0), path)
    before = path.read_bytes()

    @stored("test-pile")
    @dataclass
    class Column:
        depth: float

    save_model(Column(12.0), path)
    assert path.read_bytes() == before

    @stored("test-pile")
    @dataclass
    class Shaft:
        depth: float
        notes: list = field(default_factory=list)

    assert load_model(path) == Shaft(12.0, [])


def test_every_row_of_the_tables_leads_somewhere():
    assert all(tag_of(class_of(tag)) == tag for tag in TAGS)
    assert all(to in TAGS or callable(pkgutil.resolve_name(to)) for to in MIGRATIONS.values())


def test_a_class_without_a_tag_is_refused_with_the_remedy(path):
    with pytest.raises(InputError, match=r"Cannot save a object.*@studies.stored"):
        save_model(object(), path)
    with pytest.raises(InputError, match="own"):
        stored("stack")


@pytest.mark.parametrize("tag", ["os:system", "os.system", "subprocess.Popen"])
def test_a_file_that_names_code_is_not_loaded(path, tag):
    rewrite(path, {"manifest.json": json.dumps({"tag": tag, "state": {}})})
    with pytest.raises(InputError, match="which we do not load"):
        load_model(path)


def test_code_inside_an_estimator_or_a_file_of_format_1_is_not_loaded(path):
    content = skops.io.dumps(FunctionTransformer(os.getcwd))
    rewrite(path, {"manifest.json": json.dumps({"scikit-learn": "0"}), "0": content})
    with pytest.raises(InputError, match="which we do not load"):
        load_model(path)
    schema = zipfile.ZipFile(io.BytesIO(skops.io.dumps([os.getcwd]))).read("schema.json")
    rewrite(path, {"schema.json": schema}, b"1")
    with pytest.raises(InputError, match="which we do not load"):
        load_model(path)


def test_a_pickled_array_is_not_loaded(path):
    file = io.BytesIO()
    np.save(file, np.array([os.getcwd], dtype=object))
    rewrite(path, {"manifest.json": json.dumps({"array": "0"}), "0": file.getvalue()})
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


def test_any_damage_is_named_or_harmless(path):
    model = WeightedForestRegressor(2, 2).fit(X, y)
    save_model(model, path)
    sound, refused = path.read_bytes(), 0
    for place in range(0, len(sound), 23):
        for content in (sound[:place], sound[:place] + b"\xfe" + sound[place + 1 :]):
            path.write_bytes(content)
            try:
                assert np.array_equal(load_model(path).predict(X), model.predict(X))
            except InputError:
                refused += 1
    assert refused > len(sound) / 23


def test_a_later_format_is_refused(path):
    rewrite(path, {}, b"99")
    with pytest.raises(InputError, match="later wrf-studies"):
        load_model(path)


def test_a_symmetric_matrix_takes_half_the_room_and_any_matrix_comes_back_whole(tmp_path):
    square = np.random.default_rng(0).random((100, 100))
    matrices = {"square": square, "symmetric": square + square.T}
    for name, matrix in matrices.items():
        save_model(matrix, tmp_path / name)
        assert np.array_equal(load_model(tmp_path / name), matrix)
    assert (tmp_path / "symmetric").stat().st_size < 0.55 * square.nbytes
