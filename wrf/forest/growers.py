"""How each kind of forest grows its members. Fitting and tuning both go through these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wrf.forest.mixed import MixedGrower, MixedTrees
from wrf.forest.rounds import Round
from wrf.forest.trees import Trees, as_tree_input, bootstrap, grow
from wrf.typing import Floats, Ints

ROWS_WORTH_THREADS = 400
"""Below this, growing a tree is mostly Python, and threads only contend."""


class Rows(Protocol):
    """Some rows, as a forest's members take them."""

    def seen_by(self, member: int) -> Floats:
        """The input of that member's trees."""

    def in_unit(self, added: Floats, positions: Ints) -> Floats:
        """Members × the rows at `positions`: from what the trees give to the predictions."""


class Grower(Protocol):
    @property
    def training(self) -> Rows: ...

    def grow(self, member: int, max_depth: int | None) -> Round:
        """That member's trees. They do not depend on how many members there are."""

    def new_rows(self, X: Floats) -> Rows: ...

    def assemble(self, members: list[Round]) -> Trees | MixedTrees: ...


@dataclass(frozen=True)
class PlainRows:
    rows: Floats

    def seen_by(self, member: int) -> Floats:
        return self.rows

    def in_unit(self, added: Floats, positions: Ints) -> Floats:
        return added


class PublishedGrower:
    """A member is one tree. It draws rows whatever their groups, and is judged on all of them."""

    def __init__(
        self, X: Floats, y: Floats, groups: Ints, counts: Floats, seed: int, most_rows: int | None
    ) -> None:
        self.training = self.new_rows(X)
        self._columns = np.asfortranarray(self.training.rows)  # a split reads one column
        self._y, self._seed, self._every_row = y, seed, np.arange(len(y))
        self._draws = min(len(y), most_rows or len(y))
        # A light row is seldom drawn. Were it drawn and then weighted, it would still fill a leaf.
        self._chances = counts / counts.sum() if np.ptp(counts) else None

    def grow(self, member: int, max_depth: int | None) -> Round:
        if self._chances is None:
            counts = bootstrap([self._seed, member], self._every_row, self._draws)
        else:
            rng = np.random.default_rng([self._seed, member])
            counts = rng.multinomial(self._draws, self._chances).astype(float)
        seed = (self._seed + member) % 2**32
        tree = grow(self._columns, self._y, counts, seed, max_depth=max_depth)
        return Round([tree], [self._every_row])

    def new_rows(self, X: Floats) -> PlainRows:
        return PlainRows(as_tree_input(X))

    def assemble(self, members: list[Round]) -> Trees:
        return Trees([member.trees[0] for member in members])


GROWERS: dict[str, Callable[[Floats, Floats, Ints, Floats, int, int | None], Grower]] = {
    "published": PublishedGrower,
    "mixed": MixedGrower,
}
"""Each takes the inputs, target, groups, rows' weights, seed, and the most rows for a tree."""
