"""What we need of Matplotlib and cannot reach by a public name."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.text import Text


@contextmanager
def measuring_once(axes: Iterable[Axis], texts: Iterable[Text]) -> Iterator[None]:
    """For one drawing, place these axes' ticks and measure these texts only when they change.

    Matplotlib does each about ten times over. A release that renames its methods would only lose
    the saving.
    """
    methods: list[tuple[Artist, str, Callable[[], Hashable]]] = []
    methods += [(axis, "_update_ticks", partial(_reach_of, axis)) for axis in axes]
    methods += [(text, "_get_layout", partial(_look_of, text)) for text in texts]
    for artist, name, state in methods:
        setattr(artist, name, _remembering(artist, name, state))
    try:
        yield
    finally:
        for artist, name, _ in methods:
            vars(artist).pop(name, None)


def _remembering(artist: Artist, name: str, state: Callable[[], Hashable]) -> Callable[..., object]:
    last: dict[Hashable, object] = {}

    def method(*arguments: object) -> object:
        key = (state(), arguments)
        if key not in last:
            last.clear()
            last[key] = getattr(type(artist), name)(artist, *arguments)
        return last[key]

    return method


def _reach_of(axis: Axis) -> Hashable:
    return (*axis.get_view_interval(), *axis.axes.bbox.bounds)


def _look_of(text: Text) -> Hashable:
    place = text.get_position() if text.get_wrap() else None
    alignment = (text.get_horizontalalignment(), text.get_verticalalignment())
    return (text.get_text(), text.get_fontsize(), text.get_rotation(), alignment, place)
