"""What a run returns, which is also what --json prints. docs/commands.md explains each key."""

from typing import NotRequired, TypedDict


class ModelResult(TypedDict):
    """One model's scores by the metric's name, and its run in MLflow."""

    cv: dict[str, float | None]
    train: dict[str, float | None]
    test: dict[str, float | None]
    run_id: str | None


class Coverage(TypedDict):
    """How often the 95% bound held on one part of the records."""

    where: str
    rows: int
    coverage: float


class Verdict(TypedDict):
    """A row of `wrf.verdict.verdicts`."""

    difference: float
    low: float
    high: float
    beats_mean: bool
    verdict: str


class RunResult(TypedDict):
    """A finished study. The keys that are not required come from `compare`."""

    study: str
    storage: str
    source: str
    simulated: bool
    guesses: list[str]
    rows: int
    dates: list[str] | None
    target: str
    unit: str | None
    inputs: list[str]
    group: str | None
    folds: int
    trials: int
    best_params: dict[str, float]
    swarm_rules: str
    added: list[str]
    models: dict[str, ModelResult]
    chosen: str
    answering: str
    notes: list[str]
    findings: list[dict[str, object]]
    coverage: list[Coverage]
    weak_spots: list[str]
    summary: list[str]
    advice: dict[str, object]
    report: str
    tracking_uri: str
    experiment_id: str
    run_id: str
    model_run_id: str
    model_uri: str
    registered_model: str
    links: dict[str, str]
    edition: NotRequired[int]
    repeats: NotRequired[int]
    sampler_seeds: NotRequired[int]
    screened_out: NotRequired[dict[str, str]]
    formula: NotRequired[str]
    samplers: NotRequired[dict[str, list[float]]]
    verdicts: NotRequired[dict[str, Verdict]]
