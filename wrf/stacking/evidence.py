"""Learning a kernel: the parameters that are likeliest, given some rows and a prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.stacking.curves import Curves
from wrf.stacking.kernel import Kernel
from wrf.uncertainty.matrices import distances, invert

_STEPS = 12
_FIRST_STEP, _LONGEST_STEP = 0.8, 1.5
_GROW, _SHRINK = 1.2, 0.5
_SHARE_BESIDE_A_TREND = 0.1
_MATERN, _GROUP, _NOISE = (0.1, 0.2, 0.25), 0.03, 0.1


@dataclass(frozen=True)
class Prior:
    """A normal prior on the logs of a kernel's parameters.

    The parameters are a stretch for each input, a variance for each input's line, one for each
    input's curve, the three Matérn variances, the group effect's and the noise's. The indicators
    of a text column count as one input.
    """

    curves: Curves
    sources: Ints
    """For each column, its input."""
    mean: Floats
    deviation: Floats

    @classmethod
    def fit(cls, X: Floats, sources: Ints, trends: Sequence[Ints]) -> Self:
        """`trends` lists each law's columns. The first law is expected to explain the most."""
        inputs = sources.max() + 1
        share = (_SHARE_BESIDE_A_TREND if trends else 1.0) / inputs
        stretches = np.full(inputs, 0.9 / np.sqrt(inputs))
        lines, curves = np.full(inputs, 0.2 * share), np.full(inputs, 0.05 * share)
        for rank, columns in reversed(list(enumerate(trends))):
            lines[sources[columns]] = 0.05 if rank else 0.5
        mean = np.log([*stretches, *lines, *curves, *_MATERN, _GROUP, _NOISE])
        deviation = np.repeat([1.0, 1.3, 2.0, 3.0], [inputs, 2 * inputs, 4, 1])
        return cls(Curves.fit(X), sources, mean, deviation)

    @property
    def inputs(self) -> int:
        return int(self.sources.max()) + 1

    @property
    def feature_variances(self) -> Ints:
        """For each feature, which parameter is its variance."""
        curves = self.inputs + self.sources[self.curves.sources]
        return self.inputs + np.concatenate([self.sources, curves])

    def kernel(self, logs: Floats) -> Kernel:
        values = np.exp(logs)
        amplitudes = np.sqrt(values[self.feature_variances])
        return Kernel(values[self.sources], amplitudes, values[-5:-2], *values[-2:].tolist())

    def gradient(self, logs: Floats) -> Floats:
        """Of the negative log prior. Each family of parameters may shift as one, at little cost."""
        scores = (logs - self.mean) / self.deviation
        families = scores[:-5].reshape(3, self.inputs)
        families -= families.sum(axis=1, keepdims=True) / (self.inputs + 1)
        return scores / self.deviation


def learn_kernel(prior: Prior, X: Floats, y: Floats, groups: Ints, counts: Floats) -> Kernel:
    """Descend by Rprop, which needs no line search and gets near enough in a few steps."""
    features = prior.curves.features(X)
    logs = prior.mean.copy()
    steps, previous = np.full(len(logs), _FIRST_STEP), np.zeros(len(logs))
    for _ in range(_STEPS):
        misfit = misfit_gradient(prior, logs, X, features, y, groups, counts)
        gradient = misfit + prior.gradient(logs)
        agreement = gradient * previous
        steps[agreement > 0] *= _GROW
        steps[agreement < 0] *= _SHRINK
        logs -= np.sign(gradient) * steps.clip(max=_LONGEST_STEP, out=steps)
        previous = np.where(agreement < 0, 0, gradient)
    return prior.kernel(logs)


def misfit_gradient(
    prior: Prior,
    logs: Floats,
    X: Floats,
    features: Floats,
    y: Floats,
    groups: Ints,
    counts: Floats,
) -> Floats:
    """Of the negative log likelihood, by the parameters' logs: `½ Σ (K⁻¹ − ααᵀ) ∘ ∂K`."""
    kernel = prior.kernel(logs)
    rough, middling, smooth = kernel.matern
    stretched = X * kernel.stretch
    distance = distances(stretched, stretched)
    decay = np.exp(-distance)
    pull = invert(kernel.of_readings(kernel.surface(distance, decay), features, groups, counts))
    alpha = pull @ y
    pull -= np.outer(alpha, alpha)

    weighted = features * kernel.amplitudes
    by_feature = np.einsum("ij,ij->j", weighted, pull @ weighted) / 2
    gradient = np.bincount(prior.feature_variances, by_feature, len(logs)).astype(float)
    gradient[-2] = kernel.group * pull.sum(where=groups[:, None] == groups) / 2
    gradient[-1] = kernel.noise * (pull.diagonal() / counts).sum() / 2

    decay *= pull
    sloped = decay * distance
    moments = [decay.sum(), sloped.sum(), np.vdot(sloped, distance) / 3]
    gradient[-5:-2] = kernel.matern * np.cumsum(moments) / 2

    # The slope of the surface over the distance. Where that is zero, it is multiplied by zero.
    decay *= rough / np.maximum(distance, 1e-4, out=distance) + (middling + smooth / 3)
    decay += smooth / 3 * sloped
    spread = decay.sum(axis=1) @ stretched**2 - np.einsum("ij,ij->j", stretched, decay @ stretched)
    gradient[: prior.inputs] = -np.bincount(prior.sources, spread)
    return gradient
