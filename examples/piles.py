"""A field of its own: the capacity of driven piles, with a lower bound from normal errors."""

from dataclasses import dataclass
from statistics import NormalDist

import pandas as pd

import studies


@studies.stored("pile-predictor")
@dataclass
class PilePredictor:
    schema: object
    model: object
    scatter: float

    def predict(self, X, confidence=0.95):
        expected = self.model.predict(X[self.schema.inputs])
        lower = expected - NormalDist().inv_cdf(confidence) * self.scatter
        return pd.DataFrame({"prediction": expected, "lower": lower, "outside": False}, X.index)

    def cautions(self, X, confidence=0.95):
        return ["The bound is from errors on the training rows, and so is too hopeful."]

    def summary(self):
        return [f"Capacities scatter by {self.scatter:.1f} about the model."]


class PileField:
    def models(self, schema, seed, n_jobs):
        return {}  # the weighted forests need no rivals

    def fit(self, records, model, *, seed, n_jobs):
        return PilePredictor(records.schema, model, (records.y - model.predict(records.X)).std())

    def assess(self, train, test, model, *, seed, n_jobs):
        lower = self.fit(train, model, seed=seed, n_jobs=n_jobs).predict(test.X)["lower"]
        held = (test.y >= lower).mean()
        return pd.DataFrame([{"where": "held-out rows", "rows": len(test), "coverage": held}])

    def sections(self, predictor, records):
        return []


CAPACITY = studies.Role("target", "capacity", ("capacity",), required=True)
LAYOUT = studies.Layout(
    CAPACITY, roles=(), group=studies.Role("group", "site", ("site",), text=True)
)
STUDY = studies.Study("piles", "Piles", LAYOUT, 4, PileField, commands=(studies.predict_command(),))

if __name__ == "__main__":
    studies.main(STUDY)
