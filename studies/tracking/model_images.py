"""The figures in each model's run. They are begun as soon as the model is scored."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from studies.report.model_figures import fit_figure, residuals_figure
from studies.training.plan import Plan
from studies.training.scoring import Scored
from wrf.plots import searches, weights
from wrf.plots.colours import colour_of
from wrf.plots.drawing import start_drawing_alike
from wrf.processes import SpareCores, Task

Images = dict[str, Task[dict[str, bytes]]]
"""By a file's name, the task that draws it for this model and for those that share its axes."""


def start_images(
    plan: Plan, models: dict[str, Scored], optimum: float, cores: SpareCores, with_members: bool
) -> dict[str, Images]:
    """Each model's. `with_members` draws the weights of those that are not weighted forests."""
    curves = [model.convergence for model in models.values() if model.convergence is not None]
    longest = max(map(len, curves), default=0)
    alike: dict[tuple[str, str], dict[str, Callable[[], Figure]]] = defaultdict(dict)
    for name, model in models.items():
        axes = name if _is_far_out(plan, model) else ""
        alike["measured_vs_predicted", axes][name] = fit_figure(plan, model)
        alike["residuals", axes][name] = residuals_figure(plan, model)
        if (curve := model.convergence) is not None:
            curve = curve if len(curve) > 1 else np.repeat(curve, longest)  # a rule: a level line
            alike["convergence", ""][name] = partial(searches.convergence, {name: curve}, optimum)
            bars = partial(weights.tree_weights, model.weights, colour_of(name))
            alike["weights", ""][name] = bars
        elif with_members:
            alike["weights", name][name] = partial(weights.member_weights, model.weights)
    images: dict[str, Images] = {name: {} for name in models}
    for (file, _), figures in alike.items():
        task = start_drawing_alike(cores, figures)
        for name in figures:
            images[name][file] = task
    return images


def _is_far_out(plan: Plan, model: Scored) -> bool:
    """Whether its predictions would squeeze the other models' into a corner of shared axes."""
    y = plan.measured.y
    return not np.abs(model.predicted - (y.min() + y.max()) / 2).max() <= np.ptp(y)
