"""Prints how often the general study's 95% interval covers new rows of simulated tables."""

from collections.abc import Callable

import click
import numpy as np
import pandas as pd

from studies.general import LAYOUT
from studies.general.predictor import GeneralField
from studies.records.reading import read_records
from wrf.typing import Floats

Noise = Callable[[np.random.Generator, Floats, Floats], Floats]
"""Given the true values and the rows' groups."""

NOISES: dict[str, Noise] = {
    "normal": lambda rng, truth, group: rng.normal(size=len(truth)),
    "skewed": lambda rng, truth, group: rng.lognormal(0, 0.8, len(truth)),
    "growing with the target": lambda rng, truth, group: rng.normal(0, np.exp(truth / 6)),
    "mostly the group's": lambda rng, truth, group: (
        rng.normal(size=len(truth))[group] + rng.normal(0, 0.3, len(truth))
    ),
}
GROUPS = (40, 200)
_NEW_GROUPS = 500
_GROUP_SIZE = 4


def table(groups: int, noise: str, rng: np.random.Generator) -> pd.DataFrame:
    group = np.repeat(np.arange(groups), _GROUP_SIZE if "group" in noise else 1)
    X = pd.DataFrame(rng.normal(size=(len(group), 3)), columns=["a", "b", "c"])
    truth = X.eval("3*a + 2*sin(2*b)").to_numpy()
    return X.assign(y=truth + NOISES[noise](rng, truth, group), batch=group)


def shares(groups: int, noise: str, seed: int) -> dict[str, float]:
    """Of new rows: those covered, below and above."""
    rng, field = np.random.default_rng(seed), GeneralField()
    records = read_records(table(groups, noise, rng), LAYOUT, target="y", group="batch")
    model = field.models(records.schema, seed, 1)["stacked"]
    model.fit(records.X, records.y, groups=records.groups)
    new = table(_NEW_GROUPS, noise, rng)
    answer = field.fit(records, model, seed=seed, n_jobs=1).predict(new)
    y = new["y"]
    below, above = (y < answer["lower"]).mean(), (y > answer["upper"]).mean()
    return {"covered": 1 - below - above, "below": below, "above": above}


@click.command(help=__doc__)
@click.option("--tables", default=40, show_default=True, help="For each kind and size.")
def main(tables):
    means = {
        (noise, groups): pd.DataFrame(shares(groups, noise, seed) for seed in range(tables)).mean()
        for noise in NOISES
        for groups in GROUPS
    }
    click.echo(pd.DataFrame(means).T.to_markdown(floatfmt=".1%"))


if __name__ == "__main__":
    main()
