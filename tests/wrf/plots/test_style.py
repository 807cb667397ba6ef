import io
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from PIL import Image

from wrf.plots.style import new_figure, png, pngs_on_one_frame

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", ["$x_{", "$x_{$", "<script>", "距离 दूरी", "long " * 60])
def test_any_text_draws_anywhere_and_settings_are_untouched(name):
    before = matplotlib.rcParams.copy()
    figure, axes = new_figure()
    axes.bar([*"abcdefg", name], range(8), label=name)
    axes.set(title=name, xlabel=name, ylabel=name)
    axes.legend()
    image = Image.open(io.BytesIO(png(figure))).convert("L")
    assert image.size == (704, 440)
    assert image.getpixel((0, 0)) >= 254
    assert matplotlib.rcParams.copy() == before


def test_dollar_signs_are_drawn_rather_than_read_as_a_formula():
    figure, axes = new_figure()
    axes.set_yticks([0, 1], ["a", "$a$"])
    png(figure)
    plain, dollars = (label.get_window_extent().width for label in axes.get_yticklabels())
    assert dollars > 2.5 * plain


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ((0.001, 10), ["0.001", "0.01", "0.1", "1", "10"]),
        ((3, 60), ["5", "10", "20", "50"]),
        ((285, 531), ["300", "350", "400", "450", "500"]),
    ],
)
def test_log_axes_have_plain_numbers(limits, expected):
    figure, axes = new_figure()
    axes.set(xscale="log", xlim=limits)
    png(figure)
    low, high = limits
    labels = axes.get_xticklabels(which="both")
    assert [t.get_text() for t in labels if low <= t.get_position()[0] <= high] == expected


def test_a_figure_on_a_shared_frame_is_as_it_would_be_alone_on_the_same_scales():
    def figure_of(heights, name):
        figure, axes = new_figure()
        axes.plot(heights, "o-", label=name)
        axes.set_title(f"Up to {max(heights)}")
        axes.legend(loc="upper left")
        return figure

    def dots(file):
        return np.asarray(Image.open(io.BytesIO(file)).convert("L"), dtype=int)

    heights = {"low": [1, 2], "$x_{$ 距离": [3, 9, 4]}
    figures = {name: figure_of(values, name) for name, values in heights.items()}
    files = pngs_on_one_frame(figures)
    for name, values in heights.items():
        alone = figure_of(values, name)
        alone.suptitle(name)
        alone.axes[0].set(
            xlim=figures[name].axes[0].get_xlim(), ylim=figures[name].axes[0].get_ylim()
        )
        assert (np.abs(dots(files[name]) - dots(png(alone))) > 40).sum() < 20
    low, high = figures["low"].axes[0].get_ylim()
    assert low < 1 and high > 9


def test_pyplot_is_never_imported():
    code = "import sys; from wrf.plots.style import *; png(new_figure()[0]); print(*sys.modules)"
    assert "pyplot" not in subprocess.check_output([sys.executable, "-c", code], text=True)
