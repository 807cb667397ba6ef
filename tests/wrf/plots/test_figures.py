import re

import numpy as np
import pandas as pd
import pytest

from wrf.plots import comparisons, fits, inputs, tuning
from wrf.plots.journal import set_in_column, vector_file
from wrf.plots.style import png

pytestmark = pytest.mark.filterwarnings("error")

LABEL = "a very long name for $x_{$ " * 5 + "(mm/s)"
NAMES = ["$x_{$", "<script>alert(1)</script>", "=1+1", "_距离", LABEL, *map(str, range(25))]
TABLE = pd.DataFrame(np.random.default_rng(0).random((30, 30)), NAMES, NAMES)
VALUES = TABLE.iloc[:, 0]
ARRAYS = {name: column.to_numpy() for name, column in TABLE.items()}
FEW = {name: ARRAYS[name] for name in NAMES[:5]}
PARTS = {"train": (VALUES, VALUES**2), "test": ([0.5], [0.4])}
VERDICTS = pd.DataFrame({"difference": VALUES, "low": -1, "high": 2, "verdict": "worse"})
CURVES = {name: pd.Series(values) for name, values in FEW.items()} | {"text": VALUES}

CALLS = [
    (tuning.error_against_setting, pd.Series([3.0, 1, 2]), LABEL, LABEL),
    (tuning.convergence, FEW, 0.1),
    (tuning.tuning_history, [2, np.nan, 1], LABEL),
    (tuning.sampler_progress, FEW, LABEL),
    (fits.measured_against_predicted, PARTS, LABEL),
    (fits.residuals_by_sample, PARTS, LABEL),
    (fits.gain_chart, VALUES, ARRAYS, 0.5, LABEL),
    (comparisons.metric_bars, TABLE.iloc[:, 2:6].where(TABLE < 0.9) - 0.2),
    (comparisons.with_and_without_screening, VALUES, VALUES**2, LABEL),
    (comparisons.differences, VERDICTS, LABEL),
    (comparisons.taylor_diagram, VALUES, ARRAYS, LABEL),
    (comparisons.taylor_diagram, [1, 1], {"constant": [1, 1]}, LABEL),
    (inputs.importance_bars, VALUES, LABEL),
    (inputs.importance_by_learner, TABLE.iloc[:, :12].assign(idle=0.0)),
    (inputs.partial_dependence_curves, CURVES, LABEL),
    (inputs.correlation_matrix, TABLE.iloc[:, :5].assign(fixed=1, text="a")),
    (tuning.tree_weight_layers, {"one": [1.0]}),
    (tuning.weights_by_method, FEW),
    (tuning.member_weight_layers, "stack", VALUES[:5]),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_nothing_reaches_the_edge_of_a_crowded_figure(call):
    drawn = call[0](*call[1:])
    figure = getattr(drawn, "frame", drawn)
    png(figure)
    pixels = np.asarray(figure.canvas.buffer_rgba())
    assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 255


@pytest.mark.parametrize("draw", [fits.gain_chart, comparisons.taylor_diagram])
def test_in_a_column_the_legend_is_below_and_the_type_is_legible(draw):
    extra = [0.5] if draw is fits.gain_chart else []
    figure = set_in_column(draw(VALUES, FEW, *extra, "PPV (mm/s)"), 89)
    pdf = vector_file(figure, "pdf")
    points = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1])
    assert points == pytest.approx(89 / 25.4 * 72, abs=0.1) and b"/Type3" not in pdf
    png(figure)
    (axes,), (legend,) = figure.axes, figure.legends
    assert legend.get_window_extent().y1 < axes.xaxis.label.get_window_extent().y0
    assert 0 <= legend.get_window_extent().x0 < legend.get_window_extent().x1 <= figure.bbox.x1
    texts = [*axes.texts, *axes.get_xticklabels(), *legend.get_texts()]
    assert all(6 <= text.get_fontsize() <= 8 for text in texts)


@pytest.mark.parametrize("count", [5, 30])
def test_in_a_column_long_names_leave_half_the_width_for_the_bars(count):
    figure = set_in_column(inputs.importance_bars(VALUES[:count], "Rise in RMSE"), 89)
    png(figure)
    assert figure.axes[0].get_position().width > 0.5


def lines(figure):
    return {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines}


def test_taylor_points_satisfy_the_cosine_identity():
    points = comparisons.taylor_points(VALUES, ARRAYS)
    std, measured = points["std"], VALUES.std(ddof=0)
    squared = std**2 + measured**2 - 2 * std * measured * points["r"]
    assert np.allclose(points["centred_rmse"] ** 2, squared)
    assert np.allclose(np.hypot(points["x"] - measured, points["y"]), points["centred_rmse"])
    assert np.allclose(points["r"], TABLE.corr().iloc[0])


def test_gains_take_tied_predictions_together():
    drawn = lines(fits.gain_chart([9, 1, 9, 1], {"model": [3, 2, 2, 1]}, 5, "y"))
    assert drawn["model"] == [[0, 0], [25, 50], [75, 100], [100, 100]]
    assert drawn["perfect"] == [[0, 0], [50, 100], [100, 100]]


def test_sampler_progress_is_the_mean_over_seeds_of_the_best_so_far():
    drawn = lines(tuning.sampler_progress({"tpe": [[4, 6, 2], [8, 2, 4]]}, "RMSE"))
    assert drawn["tpe"] == [[1, 6], [2, 3], [3, 2]]


def test_a_search_of_one_trial_is_visible():
    (line,) = tuning.sampler_progress({"tpe": [[4]]}, "RMSE").axes[0].lines
    assert line.get_marker() == "o"


def test_residuals_are_measured_minus_predicted_and_numbered_across_parts():
    drawn = lines(fits.residuals_by_sample({"train": ([3, 3], [1, 4]), "test": ([5], [5])}, "y"))
    assert (drawn["train"], drawn["test"]) == ([[1, 2], [2, -1]], [[3, 0]])


def test_a_name_with_a_leading_underscore_stays_in_the_legend():
    legend = tuning.convergence({"_a": [2, 1]}, 0.5).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["_a", "exact optimum"]


def test_models_that_coincide_share_one_mark_and_are_all_named():
    near = {"a": VALUES**2, "b": VALUES**2 * 1.001, "far": VALUES / 2}
    figure = comparisons.taylor_diagram(VALUES, near, "y")
    drawn = lines(figure)
    assert drawn["a"] == drawn["b"] != drawn["far"]
    assert "share a mark" in figure.axes[0].get_title()


def test_a_trace_of_weight_does_not_count_as_a_tree_in_use():
    layers = tuning.tree_weight_layers({"gwo": [0.5, 0.495, *[0.001] * 5]})
    (title,) = layers.frame.axes[0].texts
    assert title.get_text() == "99% of the weight is on 2 of 7 trees"


def test_every_part_is_drawn_however_many_there_are():
    parts = {f"fold {number}": ([1.0], [2.0]) for number in range(10)}
    lines = fits.measured_against_predicted(parts, "PPV").axes[0].lines
    assert [line.get_label() for line in lines] == [*parts, "equal"]


def test_a_convergence_curve_keeps_its_iterations_and_needs_no_optimum():
    (line,) = tuning.convergence({"gwo": pd.Series([3.0, 2.0], [100, 200])}).axes[0].lines
    assert list(line.get_xdata()) == [100, 200]
