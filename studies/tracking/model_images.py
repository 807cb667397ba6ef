"""The figures in each model's run. They are begun as soon as the model is scored."""

from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from studies.report.model_figures import fit_figure, residuals_figure
from studies.tracking.experiments import model_slot
from studies.training.plan import Plan
from studies.training.scoring import Scored
from wrf.plots import searches, weights
from wrf.plots.colours import colour_of
from wrf.plots.drawing import start_drawing
from wrf.processes import SpareCores, Task
from wrf.tracking.runs import StudyRuns

Images = dict[str, Task[bytes]]
"""PNG files by their names."""


class ModelImages:
    """Those of a study's models. A run that is already logged needs none."""

    def __init__(self, plan: Plan, runs: StudyRuns, revision: str, cores: SpareCores) -> None:
        self._plan, self._runs, self._revision, self._cores = plan, runs, revision, cores
        self.of_model: dict[str, Images] = {}

    def start(self, models: dict[str, Scored], optimum: float, with_members: bool) -> None:
        """`with_members` draws the weights of a model that is not a weighted forest, too."""
        for name, model in models.items():
            figures = {
                "measured_vs_predicted": fit_figure(self._plan, model),
                "residuals": residuals_figure(self._plan, model),
            }
            if model.convergence is not None:
                curves = {name: model.convergence}
                figures["convergence"] = partial(searches.convergence, curves, optimum)
                figures["weights"] = partial(weights.tree_weights, model.weights, colour_of(name))
            elif with_members:
                figures["weights"] = partial(weights.member_weights, model.weights)
            titled = {file: partial(_titled, figure, name) for file, figure in figures.items()}
            is_logged = self._runs.revision_of(model_slot(name)) == self._revision
            self.of_model[name] = start_drawing(SpareCores() if is_logged else self._cores, titled)


def _titled(draw: Callable[[], Figure], title: str) -> Figure:
    figure = draw()
    figure.suptitle(title)  # MLflow sets runs' figures side by side without their names
    return figure
