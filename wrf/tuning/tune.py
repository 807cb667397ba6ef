"""Tuning a weighted forest in one call."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import optuna
from numpy.typing import ArrayLike
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from wrf import weights
from wrf.choices import FORESTS, ITERATIONS, SAMPLER_NAMES, SWARM_SIZE, check_choice, name_of
from wrf.data.estimators import encode_training
from wrf.data.splits import Folds, folds_sharing, number_groups, splits_of
from wrf.errors import InputError
from wrf.forest.growers import GROWERS, ROWS_WORTH_THREADS, Grower, Rows
from wrf.forest.rounds import Round
from wrf.identity import fingerprint
from wrf.parallel import SpareCores, Task, in_threads, one_blas_thread
from wrf.samplers import SAMPLERS
from wrf.tuning.space import SearchSpace, identity_of
from wrf.tuning.storage import Store, rules_of
from wrf.tuning.trials import Callback, Ranges, run_trials, warn_of_kept_trials
from wrf.typing import Floats, Ints
from wrf.weights import Method, solve_gram, swarm_of, swarm_trace


def tune(
    X: ArrayLike,
    y: ArrayLike,
    folds: Folds = 4,
    trials: int = 100,
    groups: ArrayLike | None = None,
    storage: str | BaseStorage | None = None,
    seed: int = 0,
    sampler: str | BaseSampler | None = None,
    *,
    forest: str = "published",
    callbacks: Iterable[Callback] | None = None,
    space: SearchSpace | None = None,
    weighting: Method = "exact",
    rules: str | None = None,
    study_name: str | None = None,
    n_jobs: int | None = -1,
) -> optuna.Study:
    """Tune `n_estimators`, `max_depth` and `gamma` for the least mean RMSE over the folds.

    Parameters
    ----------
    X, y
        The inputs, which may hold text and empty cells, and the target.
    folds
        A number of folds, a scikit-learn splitter, or pairs of training and test positions.
    trials
        The study's total: with a `storage`, the same call again resumes.
    groups
        Rows that share a label stay in one fold. A splitter is given the labels, and there is a
        warning if it parts them. Without labels, there is one if the folds part identical rows.
    storage
        A SQLite or PostgreSQL URL, an Optuna storage, or None for memory.
    seed
        Fixes the folds, the trees and a named sampler.
    sampler
        An Optuna sampler, or `tpe` (the default), `random`, `firefly`, `gwo`, `woa` or `tsa`.
    forest
        `published` or `mixed`, as for `WeightedForestRegressor`. Give that the same one.
    callbacks
        As for `optuna.Study.optimize`: each is called with the study and each new trial, and may
        call `study.stop()`.
    space
        The ranges searched, and any settings that are fixed.
    weighting
        How each trial's trees are weighted, as for `WeightedForestRegressor`.
    rules
        `published` or `improved`, for a swarm that is the weighting or the named sampler. By
        default a weighting has the published rules, and a sampler the improved ones.
    study_name
        By default it is made from the data and the settings.
    n_jobs
        Threads, as in scikit-learn. Results do not depend on it.

    Returns
    -------
    The Optuna study. Its `best_params` are keywords of `WeightedForestRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> study = tune(*load_diabetes(return_X_y=True), trials=10)
    >>> sorted(study.best_params)
    ['gamma', 'max_depth', 'n_estimators']
    """
    sampler = sampler or "tpe"
    if not isinstance(sampler, BaseSampler):
        check_choice("sampler", sampler, SAMPLER_NAMES)
    if trials < 1:
        raise InputError("A study needs at least 1 trial.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"The seed must be a whole number, zero or more, not {seed!r}.")
    callbacks = list(callbacks) if isinstance(callbacks, Iterable) else callbacks or []
    if not isinstance(callbacks, list) or not all(map(callable, callbacks)):
        raise InputError("callbacks must be a list of functions, each of a study and a trial.")
    search = ForestTuner(
        X,
        y,
        groups,
        folds=folds,
        seed=seed,
        space=space,
        forest=forest,
        weighting=weighting,
        rules=rules or "published",
        sampler_rules=rules or "improved",
        n_jobs=n_jobs,
    )
    _warn_of_leaks(search, has_groups=groups is not None)
    parts = [part for split in search.splits for part in split]
    identity = {
        "data": fingerprint(search.X, search.y, search.groups),
        "folds": int(folds) if isinstance(folds, Integral) else fingerprint(*parts),
        "seed": int(seed),
        "sampler": name_of(sampler),
        "weighting": name_of(weighting),
        **identity_of(search.space, forest),
    }
    if rules:
        identity["swarm_rules"] = rules
    if not isinstance(weighting, str):
        identity["own_weighting"] = fingerprint(swarm_trace(weighting))[:8]
    store = Store(storage)
    study = store.study(study_name or f"wrf-{fingerprint(identity)[:10]}", identity, search.rules)
    search.rules = rules_of(study)
    warn_of_kept_trials(study, sampler)
    search.run(store, study, trials, sampler, callbacks=callbacks)
    return study


def _warn_of_leaks(search: "ForestTuner", has_groups: bool) -> None:
    if has_groups:
        labels, parted = search.groups, "Rows of one group"
        remedy = "Give a number of folds, or a splitter that keeps groups whole."
    else:
        labels = np.unique(np.column_stack([search.X, search.y]), axis=0, return_inverse=True)[1]
        parted, remedy = "Identical rows", "If they are copies, give them one label in `groups`."
    if folds_sharing(labels, search.splits):
        warnings.warn(
            f"{parted} lie on both sides of a fold, so the errors may be too low. {remedy}",
            stacklevel=3,
        )


# JOINED fold_forests: One forest per fold, from which every smaller or shallower forest can be scored.
#
# The first `n` members of a forest are a forest of `n`, and a tree cut at depth `d` is a depth-`d`
# tree. So we grow once, and keep only the residual Gram matrices at each depth.

_ROWS_AT_ONCE = 384


@dataclass(frozen=True)
class FoldForest:
    """Gram matrices, depths × members × members."""

    fitted: Floats
    """On its training rows, in standard deviations of their target."""
    scored: Floats
    """On the rows it is scored on, in the target's unit."""

    def gram(self, trees: int, depth: int) -> Floats:
        """On the fitted rows, from which the weights of a forest of this size are found."""
        return self.fitted[min(depth, len(self.fitted)) - 1, :trees, :trees]

    def error(self, depth: int, tree_weights: Floats) -> float:
        """The RMSE on the scored rows, of the first members with these weights."""
        trees, level = len(tree_weights), min(depth, len(self.scored)) - 1
        return weights.error(self.scored[level, :trees, :trees], tree_weights)


class _Outline(NamedTuple):
    """Trees as one list of nodes, and the leaves that rows end in. It is far smaller than they."""

    parents: Ints
    depths: Ints
    values: Floats
    fitted: Ints
    """Members × 1 × training rows: the leaf in the tree that is judged on the row."""
    scored: Ints
    """Members × their trees × scored rows."""

    def from_the_leaves_up(self, leaves: Ints, deepest: int) -> Iterator[tuple[int, Floats]]:
        """Each depth, with the mean of each member's trees when they are cut there."""
        nodes = leaves.astype(np.intp)
        leaf_depths = self.depths.take(nodes)
        for depth in range(deepest, 0, -1):
            values = self.values.take(nodes)
            yield depth, values[:, 0] if values.shape[1] == 1 else values.mean(axis=1)
            np.copyto(nodes, self.parents.take(nodes), where=leaf_depths >= depth)


def _outline_of(member: Round, training: Floats, scored: Floats) -> _Outline:
    parents, depths, values, in_scored = [], [], [], []
    in_training, first = np.empty(len(training), dtype=np.int32), 0
    for grown, judged in zip(member.trees, member.judged, strict=True):
        tree = grown.tree_
        above = np.zeros(tree.node_count + 1, dtype=np.int32)  # a leaf's child is -1: the spare
        above[tree.children_left] = above[tree.children_right] = first + np.arange(tree.node_count)
        parents.append(above[:-1])
        depths.append(tree.compute_node_depths() - 1)
        values.append(tree.value.ravel())
        rows = training if len(judged) == len(training) else training[judged]
        in_training[judged] = first + tree.apply(rows)
        in_scored.append(first + tree.apply(scored))
        first += tree.node_count
    return _Outline(
        np.concatenate(parents),
        np.concatenate(depths).astype(np.int16),
        np.concatenate(values),
        in_training[None, None],
        np.array([in_scored], dtype=np.int32),
    )


def _grow(grower: Grower, scored: Rows, members: int, depth: int, n_jobs: int | None) -> _Outline:
    def outline(member: int) -> _Outline:
        grown = grower.grow(member, depth)
        return _outline_of(grown, grower.training.seen_by(member), scored.seen_by(member))

    outlines, first = in_threads(outline, range(members), n_jobs), 0
    for each in outlines:
        for nodes in (each.parents, each.fitted, each.scored):
            nodes += first
        first += len(each.parents)
    return _Outline(*map(np.concatenate, zip(*outlines, strict=True)))


def cut_predictions(grower: Grower, X: Floats, members: int, depth: int, cut: int) -> Floats:
    """Rows × members, for the trees of `grow_fold` cut at depth `cut`. It grows them again."""
    scored = grower.new_rows(X)
    outline = _grow(grower, scored, members, depth, 1)
    levels = outline.from_the_leaves_up(outline.scored, depth)
    added = next(values for level, values in levels if level <= cut)
    return scored.in_unit(added, np.arange(len(X))).T


def grow_fold(
    grower: Grower,
    y_fitted: Floats,
    X_scored: Floats,
    y_scored: Floats,
    members: int,
    depth: int,
    n_jobs: int | None,
) -> FoldForest:
    scored = grower.new_rows(X_scored)
    threads = n_jobs if len(y_fitted) >= ROWS_WORTH_THREADS else 1
    outline = _grow(grower, scored, members, depth, threads)
    deepest = max(int(outline.depths.max()), 1)

    def grams(rows: Rows, leaves: Ints, y: Floats, unit: float) -> Floats:
        def summed(chunk: Ints) -> Floats:
            sums, measured = np.empty((deepest, members, members)), y[chunk]
            for level, added in outline.from_the_leaves_up(leaves.take(chunk, axis=2), deepest):
                residuals = rows.in_unit(added, chunk)
                residuals -= measured
                np.matmul(residuals, residuals.T, out=sums[level - 1])
            return sums

        # Rows that are neighbours in one tree are so in all, so their nodes stay in the cache.
        neighbours = leaves[0, 0].argsort(kind="stable")
        chunks = np.array_split(neighbours, -(-len(y) // _ROWS_AT_ONCE))
        total = np.zeros((deepest, members, members))
        for start in range(0, len(chunks), 8):  # a few at a time, to bound the memory
            for sums in in_threads(summed, chunks[start : start + 8], n_jobs):
                total += sums
        return total / (len(y) * unit**2)

    return FoldForest(
        grams(grower.training, outline.fitted, y_fitted, weights.spread(y_fitted)),
        grams(scored, outline.scored, y_scored, 1),
    )


# JOINED search: The Optuna study of a weighted forest's trees, depth and γ, under k-fold cross-validation.

Params = dict[str, Any]


FOLD_RMSE = "fold_rmse"
"""The user attribute of a trial that lists each fold's RMSE."""


class _TPEOnKnownSpace(TPESampler):
    """Proposes what a new `TPESampler` would, without working out the space from every trial."""

    def __init__(self, space: Ranges, seed: int) -> None:
        super().__init__(seed=seed, constant_liar=False)
        self.space = space

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {name: each for name, each in sorted(self.space.items()) if not each.single()}


def _sampler_for(
    sampler: str | BaseSampler, seed: int, space: Ranges, rules: str
) -> Callable[[int], BaseSampler]:
    """A function from a trial's number to the sampler that proposes it."""
    if isinstance(sampler, BaseSampler):
        begun = False

        def own(number: int) -> BaseSampler:
            nonlocal begun
            if number and not begun:
                sampler.reseed_rng()  # or a seeded one would propose its first trials again
            begun = True
            return sampler

        return own
    if sampler in SAMPLERS:
        swarm = SAMPLERS[sampler](seed=seed, search_space=space, rules=rules)
        return lambda number: swarm

    fresh = partial(_TPEOnKnownSpace, space) if sampler == "tpe" else RandomSampler

    def seeded(number: int) -> BaseSampler:
        # Afresh for each trial, so that a resumed study does not repeat its opening.
        return fresh(int(np.random.SeedSequence([seed, number]).generate_state(1)[0]))

    return seeded


class ForestTuner:
    """Cross-validated errors of any forest in `space`, and the study that searches them."""

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        folds: Folds = 4,
        seed: int = 0,
        space: SearchSpace | None = None,
        forest: str = "published",
        weighting: Method = "exact",
        swarm_size: int = SWARM_SIZE,
        iterations: int = ITERATIONS,
        rules: str = "published",
        sampler_rules: str = "improved",
        max_samples: int | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        swarm_of(weighting, rules)  # refuses unknown names before anything is stored
        check_choice("forest", forest, FORESTS)
        _, self.X, self.y = encode_training(X, y)
        self.groups = number_groups(groups, len(self.y))
        self.splits = splits_of(folds, self.X, self.y, groups, seed)
        self.space = space or SearchSpace()
        self.seed, self.weighting, self.n_jobs = seed, weighting, n_jobs
        self.swarm_size, self.iterations = swarm_size, iterations
        self.rules, self.sampler_rules = rules, sampler_rules
        self.forest, self.max_samples = forest, max_samples
        seeds = np.random.default_rng([seed, 2]).integers(2**31, size=len(self.splits))
        self._seeds: list[int] = seeds.tolist()
        self._no_cores = SpareCores()
        self._found: dict[tuple[object, ...], Task[Floats]] = {}
        self._each_tree: dict[tuple[int, int, int], Floats] = {}

    @cached_property
    def forests(self) -> list[FoldForest]:
        size = (self.space.most_trees, self.deepest, self.n_jobs)
        with one_blas_thread():
            return [
                grow_fold(self._grower(fold), self.y[fitted], self.X[scored], self.y[scored], *size)
                for fold, (fitted, scored) in enumerate(self.splits)
            ]

    @property
    def deepest(self) -> int:
        return self.space.depth_for(len(self.y))

    def _grower(self, fold: int) -> Grower:
        rows = self.splits[fold][0]
        groups, counts = number_groups(self.groups[rows], len(rows)), np.ones(len(rows))
        seed, make = self._seeds[fold], GROWERS[self.forest]
        return make(self.X[rows], self.y[rows], groups, counts, seed, self.max_samples)

    def fold_errors(
        self,
        params: Params | list[Params],
        weighting: Method | None = None,
        swarm_size: int | None = None,
        rules: str | None = None,
    ) -> Floats:
        """Each fold's RMSE, for one setting or a setting per fold. None stands for the search's."""
        per_fold = [params] * len(self.splits) if isinstance(params, dict) else params
        errors = []
        with one_blas_thread():
            for fold, setting in enumerate(per_fold):
                found = self._tree_weights(fold, setting, weighting, swarm_size, rules)
                errors.append(self.forests[fold].error(setting["max_depth"], found))
        return np.array(errors)

    def fold_predictions(
        self,
        params: list[Params],
        weighting: Method | None = None,
        swarm_size: int | None = None,
        rules: str | None = None,
    ) -> list[Floats]:
        """The predictions behind `fold_errors`, which cost far more than the errors do."""
        predictions: list[Floats] = []
        with one_blas_thread():
            for fold, setting in enumerate(params):
                trees, cut = setting["n_estimators"], setting["max_depth"]
                if (fold, trees, cut) not in self._each_tree:
                    unseen = self.X[self.splits[fold][1]]
                    self._each_tree[fold, trees, cut] = cut_predictions(
                        self._grower(fold), unseen, trees, self.deepest, cut
                    )
                found = self._tree_weights(fold, setting, weighting, swarm_size, rules)
                predictions.append(self._each_tree[fold, trees, cut] @ found)
        return predictions

    def start_weighting(self, cores: SpareCores, params: list[Params], weighting: Method) -> None:
        """Begin each fold's search for tree weights, which `fold_errors` will then find made."""
        for fold, setting in enumerate(params):
            self._weighting(cores, fold, setting, weighting, None, None)

    def _tree_weights(
        self, fold: int, setting: Params, method: Method | None, size: int | None, rules: str | None
    ) -> Floats:
        return self._weighting(self._no_cores, fold, setting, method, size, rules).result()

    def _weighting(
        self,
        cores: SpareCores,
        fold: int,
        setting: Params,
        method: Method | None,
        size: int | None,
        rules: str | None,
    ) -> Task[Floats]:
        method, size, rules = method or self.weighting, size or self.swarm_size, rules or self.rules
        trees, depth, gamma = (setting[k] for k in ("n_estimators", "max_depth", "gamma"))
        key = (fold, trees, depth, gamma, method, size, rules)
        if key not in self._found:
            problem = (self.forests[fold].gram(trees, depth), method, gamma, size, self.iterations)
            solve = partial(solve_gram, *problem, seed=self.seed, rules=rules)
            self._found[key] = cores.start(solve)
        return self._found[key]

    def unbiased_params(self, trials: list[FrozenTrial]) -> list[Params]:
        """For each fold, the trial that is best on the other folds.

        The best trial's own error is optimistic, because it was picked for that error.
        """
        tried = [trial.params for trial in trials]
        errors = np.array([self.fold_errors(params) for params in tried])
        others = errors.sum(axis=1, keepdims=True) - errors
        return [tried[index] for index in others.argmin(axis=0)]

    def run(
        self,
        store: Store,
        study: optuna.Study,
        trials: int,
        sampler: str | BaseSampler = "tpe",
        sampler_seed: int | None = None,
        progress: Callable[[int], None] = lambda done: None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        """Bring `study` up to `trials` complete trials."""
        space, trials = self._ranges(), self.space.trials_worth_running(trials)
        seed = self.seed if sampler_seed is None else sampler_seed
        sampler_for = _sampler_for(sampler, seed, space, self.sampler_rules)

        def objective(params: Params) -> tuple[float, dict[str, object]]:
            errors = self.fold_errors(params)
            return float(errors.mean()), {FOLD_RMSE: errors.tolist()}

        run_trials(store, study, space, objective, trials, sampler_for, progress, callbacks)
        study.sampler = sampler_for(trials)  # for a caller who goes on with `study.optimize`

    def _ranges(self) -> Ranges:
        space = self.space
        gamma = FloatDistribution(space.least_gamma(self.forest), space.max_gamma, log=True)
        if space.gamma is not None:
            gamma = FloatDistribution(space.gamma, space.gamma)
        return {
            "n_estimators": IntDistribution(space.fewest_trees(self.forest), space.most_trees),
            "max_depth": IntDistribution(space.depth or 1, self.deepest),
            "gamma": gamma,
        }

    def run_in_memory(
        self, trials: int, sampler: str | BaseSampler, sampler_seed: int
    ) -> list[FrozenTrial]:
        store = Store()
        study = store.study("in memory", {})
        self.run(store, study, trials, deepcopy(sampler), sampler_seed)
        return study.get_trials(deepcopy=False)
