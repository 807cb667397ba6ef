"""Another model as the law, where it predicts a large programme better."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.backfill.programme import Programme
from wrf.data.arrays import Floats
from wrf.data.regressor import Regressor


@dataclass(frozen=True)
class Base:
    model: Regressor
    programme: Programme

    def strengths(self, rows: pd.DataFrame) -> Floats:
        """Between tested ages, strength follows the log of age, where a forest would jump."""
        strengths, age = np.maximum(self.model.predict(rows), 0), self.programme.age
        if age is None:
            return strengths
        ages = np.unique(self.programme.table[age].dropna())
        position = np.interp(np.log1p(rows[age].clip(0)), np.log1p(ages), np.arange(len(ages)))
        between = np.nan_to_num(position % 1)
        if (chosen := between > 0).any():
            before = position[chosen].astype(int)
            ends = [
                self.model.predict(rows[chosen].assign(**{age: ages[index]}))
                for index in (before, before + 1)
            ]
            strengths[chosen] = np.maximum(ends[0] + between[chosen] * (ends[1] - ends[0]), 0)
        return strengths
