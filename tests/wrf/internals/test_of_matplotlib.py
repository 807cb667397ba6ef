from contextlib import nullcontext

from matplotlib.ticker import ScalarFormatter

from wrf.plots import style


def test_measuring_once_spares_work_and_changes_no_dot(monkeypatch):
    class Counting(ScalarFormatter):
        def format_ticks(self, values):
            formatted.append(values)
            return super().format_ticks(values)

    def drawn():
        figure, axes = style.new_figure(size=(3, 2))
        axes.plot([0, 3e7], [0.1, 25], label="line")
        axes.set(title="long " * 20, ylabel="PPV (mm/s)", aspect=1e6)
        axes.xaxis.set_major_formatter(Counting())
        axes.legend()
        return style.png(figure)

    formatted = []
    ours, our_count = drawn(), len(formatted)
    monkeypatch.setattr(style, "measuring_once", lambda *_: nullcontext())
    assert drawn() == ours and len(formatted) > 3 * our_count
