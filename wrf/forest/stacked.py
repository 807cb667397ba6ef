"""The stacked forest: its scikit-learn estimator, its members, and how they are oob_prediction.

A learner is one fitted model. A member adds up one or two learners on a transformed scale of the
target, and converts the sum to the target's unit. The blend is the weighted sum of the members.
"Process" is the Gaussian process, "line" is a ridge regression on all columns, and a trend is a
physical law, such as the scaled-distance law. An out-of-bag prediction of a training row comes from
a fit without that row's group.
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
from wrf.uncertainty.conformal import HeldOutPredictions
from wrf.weights import exact_weights

Trends = dict[str, list[dict[str, float]]]
"""Name → terms. A term maps columns to powers, and stands for the log of their product.

A column that has negative training values is used as it is, in place of its log.
"""


_RANDOM_SPLITS: dict[str, Any] = {"min_leaf_rows": 1, "splitter": "random"}
_FORESTS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "random forest": (None, {"min_leaf_rows": 2, "max_features": 0.5}),
    "extra trees": (None, _RANDOM_SPLITS),
    "extra trees, twice": ("extra trees", _RANDOM_SPLITS),
    "line + extra trees": ("line", _RANDOM_SPLITS),
    "process + forest": ("process", {"min_leaf_rows": 5, "max_features": 0.34}),
}
"""Name → the learner (if any) whose out-of-bag residuals the forest fits, and tree settings."""
_TREES_PER_FOREST = 48
_MAX_ROWS_PER_TREE = 15_000  # A tree of a larger table sees a sample.
_BOX_COX_SAMPLE_ROWS = 300  # The Box–Cox power is chosen on a sample of this size.
_LINE_PENALTIES = (1.0, 10.0, 100.0, 1000.0)  # Tried on the columns that are in no trend.
_TREND_PENALTY = 0.1  # The ridge penalty on the slopes of a trend that is fitted alone.
_PROCESS_PRIOR_WEIGHT = 6.0  # The `Member.prior_weight` of the two members that are processes.
_BLEND_FOLDS = 5
_MIN_ROWS_FOR_THREADS = 300  # With fewer rows, one thread is faster.
_ROWS_AT_ONCE = 25_000  # Rows predicted at once. This bounds the memory that their copies take.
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
        Each input's share of the mean squared change in predictions when it is shuffled.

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
        drops it. Rows with the same label in `groups` are held out together.
        """
        rows = self._training_rows(X, y, groups, sample_weight)
        if rows.group_count == 1:
            raise InputError(
                "The stack got 1 sample, or one group of rows. It tests each group on a model of "
                "the others, so give it at least two."
            )
        has_weight = row_weights(sample_weight, np.asarray(y).size) > 0
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        trend_columns, in_trend, compound_powers = self._locate_trends()
        # `sources` is the input that each column comes from. A compound term counts as an input.
        compound_sources = self.n_features_in_ + np.arange(compound_powers.shape[1])
        sources = np.concatenate([self.encoder_.sources, compound_sources])
        n_jobs = self.n_jobs if len(rows) > _MIN_ROWS_FOR_THREADS else 1
        with one_blas_thread():
            is_indicator = self.encoder_.is_indicator
            is_empty = self._is_empty_number(X)
            self.input_scale_ = InputScale.fit(rows.X, is_indicator, in_trend, compound_powers)
            rows = replace(rows, X=self.input_scale_.apply(rows.X, is_empty[has_weight]))
            members, learners, out_of_bag = fit_members(rows, sources, trend_columns, seed, n_jobs)
            self.blend_ = Blend.fit(members.values(), out_of_bag, rows)
            oob_prediction = blend_out_of_bag(members.values(), out_of_bag, rows, seed)
        self.learners_ = {name: learners[name] for name in sorted(self.blend_.needed_learners)}
        self.member_names_, self.weights_ = list(members), self.blend_.weights
        self._out_of_bag = HeldOutPredictions(rows.y.copy(), oob_prediction, rows.groups)
        without_compounds = rows.X[:, : len(is_indicator)]
        self._sample = importance_sample(without_compounds, seed)  # For `feature_importances_`.
        # Rows of zero weight were in no fit, so their ordinary predictions are out of bag.
        self.oob_prediction_ = np.empty(len(rows)) if has_weight.all() else self.predict(X)
        self.oob_prediction_[has_weight] = oob_prediction
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The weighted sum of the members' predictions for each row of `X`."""
        check_is_fitted(self)
        matrix, is_empty = self._encode(X), self._is_empty_number(X)
        predictions = np.empty(len(matrix))
        with one_blas_thread():
            for first_row in range(0, len(matrix), _ROWS_AT_ONCE):
                part = slice(first_row, first_row + _ROWS_AT_ONCE)
                rows = self.input_scale_.apply(matrix[part], is_empty[part])
                predictions[part] = self._predict_scaled(rows)
        return predictions

    def predict_interval(self, X: ArrayLike, confidence: float = 0.95) -> Floats:
        """A prediction interval (lower, upper) for each row of `X`, taken to be of a new group.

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
        appended as a further column. The last result holds each column's power in each such term.
        """
        sources, is_indicator = self.encoder_.sources, self.encoder_.is_indicator
        column_of = {}
        if hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_[sources]
            column_of = {names[column]: column for column in np.flatnonzero(~is_indicator)}
        column_count = len(sources)
        in_trend, compound_powers = np.zeros(column_count, dtype=bool), []

        def column_of_term(term: dict[str, float]) -> int:
            if not term or not term.keys() <= column_of.keys():
                raise InputError(f"The trend term {term} must name columns of numbers in X.")
            columns = [column_of[name] for name in term]
            in_trend[columns] = True
            if len(columns) == 1:
                return int(columns[0])
            powers = np.zeros(column_count)
            powers[columns] = list(term.values())
            compound_powers.append(powers)
            return column_count + len(compound_powers) - 1

        trend_columns = {
            name: np.array([column_of_term(term) for term in terms])
            for name, terms in (self.trends or {}).items()
            if terms
        }
        return trend_columns, in_trend, np.reshape(compound_powers, (-1, column_count)).T

    def _is_empty_number(self, X: ArrayLike) -> Bools:
        """Which cells of the encoded table stand for an empty number."""
        is_empty = X.isna().to_numpy() if isinstance(X, pd.DataFrame) else pd.isna(np.asarray(X))
        return is_empty[:, self.encoder_.sources] & ~self.encoder_.is_indicator


@dataclass(frozen=True)
class Forest:
    """Equally weighted trees."""

    trees: Trees

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        return self.trees.predict(X, np.full(len(self.trees), 1 / len(self.trees)), n_jobs)[:, None]


Learner = Forest | Ridge | Process
"""Each predicts rows × outputs. The process has two, on two scales of the target; the rest one."""


@dataclass(frozen=True)
class Member:
    """A model in the blend: the sum of some learners' predictions of the target on `scale`."""

    learners: list[str]
    """The learners' names."""
    output: int
    """Which column of the learners' predictions is summed."""
    scale: TargetScale
    prior_weight: float = 1.0
    """The blend is shrunk towards weights in proportion to this."""

    def predict_scaled(self, outputs: dict[str, Floats]) -> Floats:
        """The prediction on `scale`. `outputs` has each learner's predictions by its name."""
        return np.sum([outputs[name][:, self.output] for name in self.learners], axis=0)

    def predict(self, outputs: dict[str, Floats]) -> Floats:
        """The prediction in the target's unit."""
        return self.scale.undo(self.predict_scaled(outputs))


def fit_members(
    rows: TrainingRows, sources: Ints, trend_columns: dict[str, Ints], seed: int, n_jobs: int | None
) -> tuple[dict[str, Member], dict[str, Learner], dict[str, Floats]]:
    """The members, their learners, and each learner's out-of-bag outputs, all by name.

    `sources` gives the input that each column comes from, and `trend_columns` each law's columns.
    """
    members: dict[str, Member] = {}
    learners: dict[str, Learner] = {}
    out_of_bag: dict[str, Floats] = {}
    y, column_count = rows.y, rows.X.shape[1]
    log_scale = TargetScale.fit(y, power=0.0)
    in_trend = np.zeros(column_count, dtype=bool)
    for name, columns in trend_columns.items():
        in_trend[columns] = True
        learner_name = f"trend {name}"
        penalties = [np.full(len(columns), _TREND_PENALTY)]
        ridge, predicted = fit_ridge(replace(rows, y=log_scale.apply(y)), columns, penalties, seed)
        learners[learner_name], out_of_bag[learner_name] = ridge, predicted
        members[name] = Member([learner_name], 0, log_scale)

    prior = Prior.fit(rows.X, sources, list(trend_columns.values()))
    power = _choose_power(rows.take(sample_rows(rows.groups, _BOX_COX_SAMPLE_ROWS, seed)), prior)
    # The likeliest Box–Cox power fits small targets best, while a power nearer to 1 gives less
    # squared error. So the process is also fitted on a milder scale, with a power halfway to 1.
    scale, milder_scale = TargetScale.fit(y, power), TargetScale.fit(y, (power + 1) / 2)
    scaled_rows = replace(rows, y=scale.apply(y))
    on_both_scales = replace(rows, y=np.column_stack([scaled_rows.y, milder_scale.apply(y)]))
    learners["process"], out_of_bag["process"] = fit_process(on_both_scales, prior, seed, n_jobs)
    members["process"] = Member(["process"], 0, scale, _PROCESS_PRIOR_WEIGHT)
    members["process, milder scale"] = Member(["process"], 1, milder_scale, _PROCESS_PRIOR_WEIGHT)

    penalties = [np.where(in_trend, 1.0, penalty) for penalty in _LINE_PENALTIES]
    all_columns = np.arange(column_count)
    learners["line"], out_of_bag["line"] = fit_ridge(scaled_rows, all_columns, penalties, seed)
    for index, (name, (base_learner, settings)) in enumerate(_FORESTS.items()):
        base_prediction = out_of_bag[base_learner][:, 0] if base_learner else 0.0
        residuals = replace(rows, y=scaled_rows.y - base_prediction)
        learners[name], out_of_bag[name] = fit_forest(residuals, seed + index, n_jobs, **settings)
        members[name] = Member([base_learner, name] if base_learner else [name], 0, scale)
    return members, learners, out_of_bag


def fit_forest(
    rows: TrainingRows, seed: int, n_jobs: int | None, **settings: Any
) -> tuple[Forest, Floats]:
    """The forest, and each row's mean prediction by the trees that did not see its group."""
    rows = replace(rows, X=as_tree_input(rows.X))

    def grow(round_seed: int) -> tuple[ScoredTrees, Floats]:
        trees = grow_round(rows, round_seed, _MAX_ROWS_PER_TREE, **settings)
        return trees, trees.training_predictions(rows.X)

    round_count = _TREES_PER_FOREST // min(TREES_IN_A_ROUND, rows.group_count)
    seeds = np.random.default_rng(seed).integers(2**31, size=round_count).tolist()
    rounds, predictions = zip(*in_threads(grow, seeds, n_jobs), strict=True)
    forest = Forest(Trees([tree for tree_round in rounds for tree in tree_round.trees]))
    return forest, np.mean(predictions, axis=0)[:, None]


def _choose_power(rows: TrainingRows, prior: Prior) -> float:
    """The Box–Cox power under which the target is likeliest, given the prior's kernel."""
    kernel = replace(prior.kernel(prior.mean), group=0.0, noise=0.0)
    surface = kernel.surface_between(rows.X, rows.X)
    covariance = kernel.add_to_surface(surface, prior.curves.features(rows.X), rows)
    return likeliest_power(rows.y, covariance)


@dataclass(frozen=True)
class Blend:
    """The members and their weights, which minimise a penalised squared out-of-bag error."""

    members: list[Member]
    weights: Floats

    @classmethod
    def fit(
        cls, uncorrected_members: Collection[Member], outputs: dict[str, Floats], rows: TrainingRows
    ) -> Self:
        """Correct each member's bias, and weight them, from the learners' out-of-bag `outputs`."""
        y, members = rows.y, []
        for member in uncorrected_members:
            scale = member.scale.bias_corrected(y, member.predict_scaled(outputs), rows.weights)
            members.append(replace(member, scale=scale))
        by_member = np.column_stack([member.predict(outputs) for member in members])
        errors = (by_member - y[:, None]) * np.sqrt(rows.weights / rows.weights.mean())[:, None]
        power = members[-1].scale.power  # The likeliest Box–Cox power, which every forest uses.
        if power is not None and y.max() > 0:
            # Scatter grows with the target, so errors are divided by a power of the prediction.
            # Otherwise a few large targets would decide the weights. The divisor is floored at the
            # positive targets' 10% quantile, or a prediction near zero would decide them.
            min_prediction = np.quantile(y[y > 0], 0.1)
            typical_prediction = np.maximum(by_member.mean(axis=1), min_prediction)
            errors /= typical_prediction[:, None] ** ((1 - power) / 2)
        gram = errors.T @ errors / len(y)
        prior_weights = np.array([member.prior_weight for member in members])
        # For weights that sum to one, `departure @ weights` is their difference from the prior's.
        departure = np.eye(len(members)) - prior_weights[:, None] / prior_weights.sum()
        # The fewer the groups, the more the weights are drawn towards the prior's.
        penalty = gram.diagonal().min() / np.sqrt(rows.group_count)
        return cls(members, exact_weights(gram + penalty * departure.T @ departure, gamma=0.0))

    @property
    def needed_learners(self) -> set[str]:
        """The names of the learners that are needed by a member with any weight."""
        return {name for i in np.flatnonzero(self.weights) for name in self.members[i].learners}

    def predict(self, outputs: dict[str, Floats]) -> Floats:
        used_indices = np.flatnonzero(self.weights)
        terms = [self.weights[i] * self.members[i].predict(outputs) for i in used_indices]
        return np.sum(terms, axis=0)


def blend_out_of_bag(
    members: Collection[Member], outputs: dict[str, Floats], rows: TrainingRows, seed: int
) -> Floats:
    """Each row's oob_prediction prediction, with weights learned on other groups."""
    prediction = np.empty(len(rows))
    for training, held_out in rows.folds(_BLEND_FOLDS, seed):
        blend = Blend.fit(members, _take(outputs, training), rows.take(training))
        prediction[held_out] = blend.predict(_take(outputs, held_out))
    return prediction


def _take(outputs: dict[str, Floats], positions: Ints) -> dict[str, Floats]:
    return {name: values[positions] for name, values in outputs.items()}
