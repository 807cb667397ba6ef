import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from PIL import Image

from wrf.plots.style import Layers, new_figure, png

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


def test_a_control_character_leaves_an_svg_valid():
    figure, axes = new_figure()
    axes.set_title("North\x01Pit\x0b")
    figure.savefig(file := io.BytesIO(), format="svg")
    assert ElementTree.fromstring(file.getvalue()).tag.endswith("svg")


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


def test_each_layer_is_as_it_would_be_drawn_alone_on_the_same_scales():
    def figure_of(lines):
        figure, axes = new_figure()
        axes.set(xlim=(-1, 3), ylim=(0, 10))
        return figure, {name: axes.plot(lines[name], "ko-") for name in lines}

    def dots(file):
        return np.asarray(Image.open(io.BytesIO(file)).convert("L"), dtype=int)

    heights = {"Tall": [3, 9, 4], "$x_{$ 距离": [1, 2]}
    files = Layers(*figure_of(heights)).pngs()
    alone, _ = figure_of({"Tall": heights["Tall"]})
    alone.suptitle("Tall")
    expected = dots(png(alone))
    differing = [(np.abs(dots(file) - expected) > 40).sum() for file in files.values()]
    assert differing[0] < 20 and differing[1] > 1000


def test_pyplot_is_never_imported():
    code = "import sys; from wrf.plots.style import *; png(new_figure()[0]); print(*sys.modules)"
    assert "pyplot" not in subprocess.check_output([sys.executable, "-c", code], text=True)
