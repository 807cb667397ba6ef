"""Times mealpy's swarms on saved tree predictions. Run it with mealpy's own interpreter."""

import json
import sys
import time

import numpy as np
from mealpy import GWO, TSA, WOA, FloatVar

OPTIMISERS = {"gwo": GWO.OriginalGWO, "woa": WOA.OriginalWOA, "tsa": TSA.OriginalTSA}


def search(predictions, y, method, gamma, seed):
    predictions, y = predictions / y.std(), y / y.std()

    def fitness(x):
        if not x.any():
            return np.inf
        w = x / x.sum()
        return np.sqrt(np.mean((predictions @ w - y) ** 2)) + gamma * np.linalg.norm(w)

    trees = predictions.shape[1]
    bounds = FloatVar(lb=[0.0] * trees, ub=[1.0] * trees)
    problem = {"obj_func": fitness, "bounds": bounds, "minmax": "min", "log_to": None}
    start = time.perf_counter()
    best = OPTIMISERS[method](epoch=1000, pop_size=100).solve(problem, seed=seed)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "weights": (best.solution / best.solution.sum()).tolist()}


if __name__ == "__main__":
    path, method, gamma, seed = sys.argv[1:]
    saved = np.load(path)
    print(json.dumps(search(saved["predictions"], saved["y"], method, float(gamma), int(seed))))
