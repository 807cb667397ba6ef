"""The swarms as their authors' programs move them: one agent at a time, with fresh numbers."""

import math

import numpy as np


def gwo(X, seen, progress, rng):
    a, moved = 2 * (1 - progress), []
    for x in X:
        pulls = []
        for leader in seen[:3]:
            A, C = 2 * a * rng.random(len(x)) - a, 2 * rng.random(len(x))
            pulls.append(leader - A * abs(C * leader - x))
        moved.append(sum(pulls) / 3)
    return moved


def woa(X, seen, progress, rng):
    a, best, moved = 2 * (1 - progress), seen[0], []
    for x in X:
        A, C, p = 2 * a * rng.random() - a, 2 * rng.random(), rng.random()
        turn = rng.uniform(-1 - progress, 1)
        if p >= 0.5:
            moved.append(abs(best - x) * math.exp(turn) * math.cos(2 * math.pi * turn) + best)
        else:
            target = best if abs(A) < 1 else X[rng.integers(len(X), size=len(x)), range(len(x))]
            moved.append(target - A * abs(C * target - x))
    return moved


def tsa(X, seen, progress, rng):
    M, best, moved = math.floor(1 + rng.random() * (4 - 1)), seen[0], []
    for x in X:
        c1, c2, c3, r, side = rng.random((5, len(x)))
        A, D = (c2 + c3 - 2 * c1) / M, abs(best - r * x)
        move = np.where(side >= 0.5, best + A * D, best - A * D)
        moved.append((move + moved[-1]) / 2 if moved else move)
    return moved


MOVES = {"gwo": gwo, "woa": woa, "tsa": tsa}


def search(name, fitness, dimensions, size, iterations, seed):
    """The least fitness found. `fitness` scores a whole generation."""
    rng = np.random.default_rng(seed)
    X, seen = rng.random((size, dimensions)), []
    for iteration in range(1, iterations + 1):
        seen = sorted([*seen, *zip(fitness(X), X, strict=True)], key=lambda pair: pair[0])[:3]
        points = [point for _, point in seen]
        X = np.clip(MOVES[name](X, points, iteration / iterations, rng), 0, 1)
    return seen[0][0]
