"""The Optuna study of a weighted forest's trees, depth and γ, under k-fold cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial

from wrf import weights
from wrf.choices import FORESTS, ITERATIONS, SWARM_SIZE, check_choice
from wrf.data.arrays import Floats, Ints
from wrf.data.encoding import encode_training
from wrf.data.splits import Folds, number_groups, splits_of
from wrf.forest.growers import GROWERS, ROWS_WORTH_THREADS, Grower, Rows
from wrf.forest.rounds import Round
from wrf.processes import SpareCores, Task
from wrf.samplers import SAMPLERS
from wrf.threads import in_threads, one_blas_thread
from wrf.tuning.space import SearchSpace
from wrf.tuning.storage import Store
from wrf.tuning.trials import Callback, Ranges, run_trials
from wrf.weights import Method, solve_gram, swarm_of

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


class ForestSearch:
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
