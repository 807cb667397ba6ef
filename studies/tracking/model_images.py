"""The figures in each model's run. They are begun as soon as the model is scored."""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from studies.report.sections import parts, target_label
from studies.training.plan import Plan
from studies.training.scoring import Scored
from wrf.data.arrays import Floats
from wrf.plots import fits, searches, weights
from wrf.plots.colours import colour_of
from wrf.plots.style import Layers, start_drawing_layers
from wrf.processes import SpareCores, Task

Models = dict[str, Scored]
Images = dict[str, Task[dict[str, bytes]]]
"""By a file's name, the task that draws it for this model and for those that share its axes."""


def start_images(
    plan: Plan, models: Models, optimum: float, cores: SpareCores, with_members: bool
) -> dict[str, Images]:
    """Each model's. `with_members` draws the weights of those that are not weightings."""
    images: dict[str, Images] = {name: {} for name in models}

    def start(file: str, group: Models, layers: Callable[[], Layers]) -> None:
        task = start_drawing_layers(cores, layers)
        for name in group:
            images[name][file] = task

    for group in _grouped(models, lambda name: _is_far_out(plan, models[name]) and name):
        data = ({name: parts(plan, group[name]) for name in group}, target_label(plan.records))
        start("measured_vs_predicted", group, partial(fits.fit_layers, *data))
        start("residuals", group, partial(fits.residual_layers, *data))
    weightings = {name: model for name, model in models.items() if model.convergence is not None}
    if weightings:
        curves = _curves(weightings)
        start("convergence", weightings, partial(searches.convergence_layers, curves, optimum))
    weighted = models if with_members else weightings
    for group in _grouped(weighted, lambda name: tuple(models[name].weights.index)):
        shares = {name: model.weights for name, model in group.items()}
        if any(map(_is_a_forest, group.values())):
            colours = {name: colour_of(name) for name in group}
            start("weights", group, partial(weights.tree_weight_layers, shares, colours))
        else:
            start("weights", group, partial(weights.member_weight_layers, shares))
    return images


def _grouped(models: Models, key: Callable[[str], Hashable]) -> list[Models]:
    groups: dict[Hashable, Models] = {}
    for name, model in models.items():
        groups.setdefault(key(name), {})[name] = model
    return list(groups.values())


def _curves(weightings: Models) -> dict[str, Floats]:
    """A rule searches nothing, so it is a level line as long as the searches."""
    curves = {name: np.asarray(model.convergence) for name, model in weightings.items()}
    longest = max(map(len, curves.values()))
    return {name: c if len(c) > 1 else np.repeat(c, longest) for name, c in curves.items()}


def _is_a_forest(model: Scored) -> bool:
    """Trees are numbered, where a stack's members are named."""
    names = model.weights.index
    return model.convergence is not None or (len(names) > 1 and names.dtype.kind == "i")


def _is_far_out(plan: Plan, model: Scored) -> bool:
    """Whether its predictions would squeeze the other models' into a corner of shared axes."""
    y = plan.measured.y
    return not np.abs(model.predicted - (y.min() + y.max()) / 2).max() <= np.ptp(y)
