import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from wrf.data.estimators import EncodingRegressor

X = pd.DataFrame({"rock": ["granite", "shale"] * 3, "depth": [1, 2, 3, np.nan, 4, 5]})
y = X["depth"].fillna(3) + 10 * (X["rock"] == "shale")


def test_a_regressor_gets_named_numbers_without_gaps():
    model = EncodingRegressor(LinearRegression()).fit(X, y, groups=np.arange(6))
    assert list(model.estimator_.feature_names_in_) == ["rock=granite", "rock=shale", "depth"]
    assert model.predict(X) == pytest.approx(y)


def test_a_pipeline_that_picks_its_columns_gets_the_table_as_it_is():
    by_rock = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["rock"])), LinearRegression()
    )
    means = y.groupby(X["rock"]).transform("mean")
    assert EncodingRegressor(by_rock).fit(X, y).predict(X) == pytest.approx(means)


def test_a_missing_column_is_named():
    X = pd.DataFrame({"charge": [1.0, 2, 3, 4], "depth": [1.0, 0, 3, 2]})
    model = EncodingRegressor(LinearRegression()).fit(X, [1, 2, 3, 5])
    with pytest.raises(ValueError, match="depth"):
        model.predict(X[["charge"]])
