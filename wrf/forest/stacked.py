"""The stacked forest: its scikit-learn estimator, its members, and how they are blended.

A learner is one fitted model. A member is the sum of one or two learners, in the target's unit.
The blend is the weighted sum of the members. "Process" is the Gaussian process, and a trend is a
physical law of the field, such as the scaled-distance law. An out-of-bag prediction of a training
row comes from a fit without that row's group.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from wrf.data.estimators import EncodingEstimator, row_weights
from wrf.data.scales import InputScale, TargetScale, likeliest_power
from wrf.data.splits import TrainingRows, sample_rows
from wrf.errors import InputError
from wrf.explain import importance_sample, importance_shares
from wrf.forest.gaussian_process import Prior, Process, fit_process
from wrf.forest.out_of_group import TREES_IN_A_ROUND, Ridge, ScoredTrees, fit_ridge, grow_round
from wrf.forest.trees import Trees, as_tree_input
from wrf.parallel import in_threads, one_blas_thread
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.conformal import OutOfBag
from wrf.weights import exact_weights

Trends = dict[str, list[dict[str, float]]]
"""Name → terms. A term maps columns to powers, and stands for the log of their product."""


_RANDOM_SPLITS: dict[str, Any] = {"leaf": 1, "splitter": "random"}
_FORESTS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "random forest": (None, {"leaf": 2, "max_features": 0.5}),
    "extra trees": (None, _RANDOM_SPLITS),
    "extra trees, twice": ("extra trees", _RANDOM_SPLITS),
    "line + extra trees": ("line", _RANDOM_SPLITS),
    "process + forest": ("process", {"leaf": 5, "max_features": 0.34}),
}
"""Name → the learner whose out-of-bag residuals the forest is grown on, and the trees' settings."""
_TREES = 48  # In each forest.
_MAX_ROWS_PER_TREE = 15_000  # A tree of a larger table sees a sample.
_BOX_COX_SAMPLE_ROWS = 300  # The Box–Cox power is chosen on a sample of this size.
_LINE_PENALTIES = (1.0, 10.0, 100.0, 1000.0)  # The ridge penalties tried for the linear model.
_TREND_PENALTY = 0.1  # The ridge penalty on a trend's slopes.
_PROCESS_PRIOR_WEIGHT = 6.0  # Every other member has a prior weight of 1.
_BLEND_FOLDS = 5
_ROWS_WORTH_THREADS = 300  # With fewer rows, one thread is faster.
_ROWS_AT_ONCE = 25_000  # This bounds the memory, since the members copy the rows several times.
_SAVED_BY_OLD_VERSION = "This stack was saved by version 0.1, which kept no {}. Fit it again."


class StackedForestRegressor(RegressorMixin, EncodingEstimator):
    """Forests, a Gaussian process and a field's laws, weighted on out-of-bag predictions.

    Parameters
    ----------
    random_state : int, RandomState or None
        Fixes every random choice.
    n_jobs : int or None
        Threads, as in scikit-learn: -1 is every core, and None is one. Results do not depend on it.
    trends : dict or None
        Laws that make the log of the target a straight line in some terms, the most trusted
        first. `{"USBM": [{"distance": 1, "charge": -0.5}]}` has one term, the log of
        distance / √charge. X must then be a DataFrame.

    Attributes
    ----------
    member_names_ : list of str
    weights_ : ndarray
        One for each member; they are not negative, and sum to one.
    oob_prediction_ : ndarray
        Each training row's prediction without its group, in the target's unit.
    feature_importances_ : ndarray
        Each input's share of how far the predictions move when it is shuffled.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, random_state=0)
    >>> model = StackedForestRegressor(random_state=0).fit(X[:200], y[:200])
    >>> model.score(X[200:], y[200:]) > 0.99
    True
    >>> model.predict(X[200:]).shape, model.predict_interval(X[200:], confidence=0.9).shape
    ((100,), (100, 2))
    """

    def __init__(
        self,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = -1,
        *,
        trends: Trends | None = None,
    ) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.trends = trends

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the members to the inputs `X` and the target `y`, and weight them.

        `X` may hold text and empty cells. `sample_weight` says how much each row counts, and zero
        leaves it out. Rows with the same label in `groups` are left out together.
        """
        rows = self._training_rows(X, y, groups, sample_weight)
        if rows.group_count == 1:
            raise InputError(
                "The stack got 1 sample, or one group of rows. It tests each group on a model of "
                "the others, so give it at least two."
            )
        has_weight = row_weights(sample_weight, np.asarray(y).size) > 0
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        trends, in_trend, compounds = self._locate_trends()
        compound_sources = self.n_features_in_ + np.arange(compounds.shape[1])
        sources = np.concatenate([self.encoder_.sources, compound_sources])
        n_jobs = self.n_jobs if len(rows) > _ROWS_WORTH_THREADS else 1
        with one_blas_thread():
            is_indicator, is_empty = self.encoder_.is_indicator, self._is_empty_number(X)
            self.input_scale_ = InputScale.fit(rows.X, is_indicator, in_trend, compounds)
            rows = replace(rows, X=self.input_scale_.apply(rows.X, is_empty[has_weight]))
            members, learners, out_of_bag = fit_members(rows, sources, trends, seed, n_jobs)
            self.blend_ = Blend.fit(members.values(), out_of_bag, rows)
            predicted = blend_out_of_group(members.values(), out_of_bag, rows, seed)
        self.learners_ = {name: learners[name] for name in sorted(self.blend_.learners)}
        self.member_names_, self.weights_ = list(members), self.blend_.weights
        self._out_of_bag = OutOfBag(rows.y.copy(), predicted, rows.groups)
        self._sample = importance_sample(rows.X[:, : len(is_indicator)], seed)
        self.oob_prediction_ = np.empty(len(rows)) if has_weight.all() else self.predict(X)
        self.oob_prediction_[has_weight] = predicted
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The weighted sum of the members' predictions for each row of `X`."""
        check_is_fitted(self)
        matrix, is_empty = self._encode(X), self._is_empty_number(X)
        predictions = np.empty(len(matrix))
        with one_blas_thread():
            for start in range(0, len(matrix), _ROWS_AT_ONCE):
                part = slice(start, start + _ROWS_AT_ONCE)
                rows = self.input_scale_.apply(matrix[part], is_empty[part])
                predictions[part] = self._predict_scaled(rows)
        return predictions

    def predict_interval(self, X: ArrayLike, confidence: float = 0.95) -> Floats:
        """Rows of `X` × (lower, upper): where the target of a row from a new group should lie.

        `confidence` is the share of rows to be covered, from 0.5 to under 1. No coverage is
        promised far from the training rows.
        """
        predictions = self.predict(X)
        if not hasattr(self, "_out_of_bag"):
            raise InputError(_SAVED_BY_OLD_VERSION.format("intervals"))
        return self._out_of_bag.interval(predictions, confidence)

    @property
    def feature_importances_(self) -> Floats:
        """Each input's share of the mean squared change in predictions when it is shuffled."""
        check_is_fitted(self)
        if not hasattr(self, "_sample"):
            raise AttributeError(_SAVED_BY_OLD_VERSION.format("importances"))

        def predict(rows: Floats) -> Floats:
            return self._predict_scaled(self.input_scale_.with_compounds(rows))

        with one_blas_thread():
            return importance_shares(predict, self._sample, self.encoder_.sources)

    def _predict_scaled(self, rows: Floats) -> Floats:
        outputs = {name: each.predict(rows, self.n_jobs) for name, each in self.learners_.items()}
        return self.blend_.predict(outputs)

    def _locate_trends(self) -> tuple[dict[str, Ints], Bools, Floats]:
        """Each trend's columns, which encoded columns any trend uses, and the compound terms.

        A term of one input is that input's column. A term of several is a compound term, which is
        appended as a further column. The last result is columns × compound terms, of powers.
        """
        sources, is_indicator = self.encoder_.sources, self.encoder_.is_indicator
        column_of = {}
        if hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_[sources]
            column_of = {names[column]: column for column in np.flatnonzero(~is_indicator)}
        width = len(sources)
        in_trend, compounds = np.zeros(width, dtype=bool), []

        def locate(term: dict[str, float]) -> int:
            if not term or not term.keys() <= column_of.keys():
                raise InputError(f"The trend term {term} must name columns of numbers in X.")
            columns = [column_of[name] for name in term]
            in_trend[columns] = True
            if len(columns) == 1:
                return int(columns[0])
            powers = np.zeros(width)
            powers[columns] = list(term.values())
            compounds.append(powers)
            return width + len(compounds) - 1

        trends = (self.trends or {}).items()
        located = {name: np.array([locate(t) for t in terms]) for name, terms in trends if terms}
        return located, in_trend, np.reshape(compounds, (-1, width)).T

    def _is_empty_number(self, X: ArrayLike) -> Bools:
        """Which cells of the encoded table stand for an empty number."""
        empty = X.isna().to_numpy() if isinstance(X, pd.DataFrame) else pd.isna(np.asarray(X))
        return empty[:, self.encoder_.sources] & ~self.encoder_.is_indicator


@dataclass(frozen=True)
class Forest:
    """Equally weighted trees."""

    trees: Trees

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        return self.trees.predict(X, np.full(len(self.trees), 1 / len(self.trees)), n_jobs)[:, None]


Learner = Forest | Ridge | Process
"""Each predicts rows × outputs. Only the process has more than one output."""


@dataclass(frozen=True)
class Member:
    """The sum of one output of some learners, on one scale of the target."""

    learners: list[str]
    output: int
    """Which column of the learners' predictions is summed."""
    scale: TargetScale
    prior_weight: float = 1.0
    """The blend is shrunk towards weights in proportion to this."""

    def total(self, outputs: dict[str, Floats]) -> Floats:
        return np.sum([outputs[name][:, self.output] for name in self.learners], axis=0)

    def predict(self, outputs: dict[str, Floats]) -> Floats:
        return self.scale.undo(self.total(outputs))


def fit_members(
    rows: TrainingRows, sources: Ints, trends: dict[str, Ints], seed: int, n_jobs: int | None
) -> tuple[dict[str, Member], dict[str, Learner], dict[str, Floats]]:
    """The members, their learners, and each learner's out-of-bag outputs, all by name.

    `sources` gives the input that each column comes from, and `trends` each law's columns.
    """
    members: dict[str, Member] = {}
    learners: dict[str, Learner] = {}
    out_of_bag: dict[str, Floats] = {}
    y, column_count = rows.y, rows.X.shape[1]
    log_scale = TargetScale.fit(y, 0.0)
    in_trend = np.zeros(column_count, dtype=bool)
    for name, columns in trends.items():
        in_trend[columns] = True
        key, penalties = f"trend {name}", [np.full(len(columns), _TREND_PENALTY)]
        logged = replace(rows, y=log_scale.apply(y))
        learners[key], out_of_bag[key] = fit_ridge(logged, columns, penalties, seed)
        members[name] = Member([key], 0, log_scale)

    prior = Prior.fit(rows.X, sources, list(trends.values()))
    power = _choose_power(rows.take(sample_rows(rows.groups, _BOX_COX_SAMPLE_ROWS, seed)), prior)
    # The likeliest Box–Cox power fits small targets best, while a power nearer to 1 gives less
    # squared error. So the process is fitted on both scales.
    scale, milder_scale = TargetScale.fit(y, power), TargetScale.fit(y, (power + 1) / 2)
    scaled = replace(rows, y=scale.apply(y))
    on_both_scales = replace(rows, y=np.column_stack([scaled.y, milder_scale.apply(y)]))
    learners["process"], out_of_bag["process"] = fit_process(on_both_scales, prior, seed, n_jobs)
    members["process"] = Member(["process"], 0, scale, _PROCESS_PRIOR_WEIGHT)
    members["process, milder scale"] = Member(["process"], 1, milder_scale, _PROCESS_PRIOR_WEIGHT)

    penalties = [np.where(in_trend, 1.0, each) for each in _LINE_PENALTIES]
    learners["line"], out_of_bag["line"] = fit_ridge(
        scaled, np.arange(column_count), penalties, seed
    )
    for index, (name, (base, settings)) in enumerate(_FORESTS.items()):
        residuals = replace(rows, y=scaled.y - out_of_bag[base][:, 0]) if base else scaled
        learners[name], out_of_bag[name] = fit_forest(residuals, seed + index, n_jobs, **settings)
        members[name] = Member([base, name] if base else [name], 0, scale)
    return members, learners, out_of_bag


def fit_forest(
    rows: TrainingRows, seed: int, n_jobs: int | None, **settings: Any
) -> tuple[Forest, Floats]:
    """The forest, and each row's mean prediction by the trees that did not see its group."""
    rows = replace(rows, X=as_tree_input(rows.X))

    def grow(round_seed: int) -> tuple[ScoredTrees, Floats]:
        grown = grow_round(rows, round_seed, _MAX_ROWS_PER_TREE, **settings)
        return grown, grown.training_predictions(rows.X)

    round_count = _TREES // min(TREES_IN_A_ROUND, rows.group_count)
    seeds = np.random.default_rng(seed).integers(2**31, size=round_count).tolist()
    rounds, predictions = zip(*in_threads(grow, seeds, n_jobs), strict=True)
    forest = Forest(Trees([tree for each in rounds for tree in each.trees]))
    return forest, np.mean(predictions, axis=0)[:, None]


def _choose_power(rows: TrainingRows, prior: Prior) -> float:
    """The Box–Cox power under which the target is likeliest, given the prior's kernel."""
    kernel = replace(prior.kernel(prior.mean), group=0.0, noise=0.0)
    surface, features = kernel.between(rows.X, rows.X), prior.curves.features(rows.X)
    return likeliest_power(rows.y, kernel.covariance(surface, features, rows))


@dataclass(frozen=True)
class Blend:
    """The members, with the weights that give the least squared out-of-bag error."""

    members: list[Member]
    weights: Floats

    @classmethod
    def fit(
        cls, uncorrected: Collection[Member], outputs: dict[str, Floats], rows: TrainingRows
    ) -> Self:
        y, members = rows.y, []
        for member in uncorrected:
            scale = member.scale.bias_corrected(y, member.total(outputs), rows.weights)
            members.append(replace(member, scale=scale))
        by_member = np.column_stack([member.predict(outputs) for member in members])
        errors = (by_member - y[:, None]) * np.sqrt(rows.weights / rows.weights.mean())[:, None]
        power = members[-1].scale.power  # The likeliest Box–Cox power, which every forest uses.
        if power is not None and y.max() > 0:
            # Scatter grows with the target, so errors are divided by a power of the prediction.
            # Otherwise a few large targets would decide the weights.
            floor = np.quantile(y[y > 0], 0.1)  # Else a prediction near zero would decide them.
            typical_prediction = np.maximum(by_member.mean(axis=1), floor)
            errors /= typical_prediction[:, None] ** ((1 - power) / 2)
        gram = errors.T @ errors / len(y)
        prior = np.array([member.prior_weight for member in members])
        # For weights that sum to one, `departure @ weights` is their difference from the prior's.
        departure = np.eye(len(members)) - prior[:, None] / prior.sum()
        # The fewer the groups, the more the weights are drawn towards the prior's.
        ridge = gram.diagonal().min() / np.sqrt(rows.group_count)
        return cls(members, exact_weights(gram + ridge * departure.T @ departure, 0.0))

    @property
    def learners(self) -> set[str]:
        """The names of the learners that are needed by a member with any weight."""
        return {name for i in np.flatnonzero(self.weights) for name in self.members[i].learners}

    def predict(self, outputs: dict[str, Floats]) -> Floats:
        used = np.flatnonzero(self.weights)
        return np.sum([self.weights[i] * self.members[i].predict(outputs) for i in used], axis=0)


def blend_out_of_group(
    members: Collection[Member], outputs: dict[str, Floats], rows: TrainingRows, seed: int
) -> Floats:
    """Each row's blended prediction, with weights learned on other groups."""
    prediction = np.empty(len(rows))
    for training, held_out in rows.folds(_BLEND_FOLDS, seed):
        blend = Blend.fit(members, _take(outputs, training), rows.take(training))
        prediction[held_out] = blend.predict(_take(outputs, held_out))
    return prediction


def _take(outputs: dict[str, Floats], rows: Ints) -> dict[str, Floats]:
    return {name: values[rows] for name, values in outputs.items()}
