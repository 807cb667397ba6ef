"""The figures in each model's run. They are begun as soon as the model is scored."""

from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from studies.report.model_figures import fit_figure, residuals_figure
from studies.training.plan import Plan
from studies.training.scoring import Scored
from wrf.plots import searches, weights
from wrf.plots.colours import colour_of
from wrf.plots.drawing import start_drawing
from wrf.processes import SpareCores, Task

Images = dict[str, Task[bytes]]
"""PNG files by their names."""


def start_images(
    plan: Plan, models: dict[str, Scored], optimum: float, cores: SpareCores, with_members: bool
) -> dict[str, Images]:
    """Each model's. `with_members` draws the weights of those that are not weighted forests."""
    images = {}
    for name, model in models.items():
        figures = {
            "measured_vs_predicted": fit_figure(plan, model),
            "residuals": residuals_figure(plan, model),
        }
        if model.convergence is not None:
            curves = {name: model.convergence}
            figures["convergence"] = partial(searches.convergence, curves, optimum)
            figures["weights"] = partial(weights.tree_weights, model.weights, colour_of(name))
        elif with_members:
            figures["weights"] = partial(weights.member_weights, model.weights)
        titled = {file: partial(_titled, figure, name) for file, figure in figures.items()}
        images[name] = start_drawing(cores, titled)
    return images


def _titled(draw: Callable[[], Figure], title: str) -> Figure:
    figure = draw()
    figure.suptitle(title)  # MLflow sets runs' figures side by side without their names
    return figure
