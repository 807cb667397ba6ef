"""A simulated site and laboratory, whose true values a sheet must give however it is kept."""

import numpy as np

RANDOM = np.random.default_rng(17)

# Fifteen blasts of three readings.
SHOT = np.repeat(np.arange(1, 16), 3)
D = RANDOM.integers(120, 700, 45).astype(float)
Q = np.repeat(RANDOM.choice(np.arange(20, 200), 15, replace=False), 3).astype(float)
V = (1140 * (D / Q**0.5) ** -1.6 * RANDOM.lognormal(0, 0.35, 45)).round(2)
PARTS = (V[:, None] * RANDOM.permuted(np.tile([1, 0.7, 0.45], (45, 1)), axis=1)).round(2)
SUM = np.linalg.norm(PARTS, axis=1).round(2)
AIR = (165 - 24 * np.log10(D / Q ** (1 / 3)) + RANDOM.normal(0, 3, 45)).round(1)
PER_SHOT = np.repeat(RANDOM.uniform(2, 5, (15, 3)).round(1), 3, axis=0)
HOUSES = np.tile([0, 1, 2], 15)

# Twelve mixes at three ages, with three specimens at each.
BINDER, SOLIDS = np.repeat([3.0, 5, 7, 9], 3), np.tile([70.0, 74, 78], 4)
AGES = np.array([7, 14, 28])
MEDIAN = 0.8 * (BINDER / 5) ** 1.5 * np.exp(0.09 * (SOLIDS - 74))
UCS = MEDIAN[:, None, None] * (AGES / (6 + AGES))[:, None] * RANDOM.lognormal(0, 0.08, (12, 3, 3))
UCS = UCS.round(3)
MIXES = [f"M{mix}" for mix in range(12)]
# The first specimen of each mix and age, as a long sheet.
B, S, T, U = np.repeat(BINDER, 3), np.repeat(SOLIDS, 3), np.tile(AGES, 12), UCS[:, :, 0].ravel()


def assert_site(records, others=(), y=V, groups=15):
    """The readings, distances and charges are the true ones, and no other input but `others`."""
    roles = records.schema.roles
    np.testing.assert_allclose(records.y, y)
    np.testing.assert_allclose(records.X[[roles["distance"], roles["charge"]]], np.c_[D, Q])
    assert set(records.schema.inputs) - {roles["distance"], roles["charge"]} == set(others)
    assert len(set(records.groups)) == groups


def assert_lab(records, others=(), specimens=1):
    roles = [records.schema.roles[role] for role in ("binder", "solids", "age")]
    np.testing.assert_allclose(records.y, UCS[:, :, :specimens].ravel())
    np.testing.assert_allclose(records.X[roles], np.repeat(np.c_[B, S, T], specimens, axis=0))
    assert set(records.schema.inputs) - set(roles) == set(others)
    assert records.groups.tolist() == np.repeat(np.arange(12), 3 * specimens).tolist()


def said(records, *words):
    return any(all(word in note for word in words) for note in records.notes)
