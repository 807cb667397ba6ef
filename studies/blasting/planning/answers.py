"""A plan, in the units of the records."""

from dataclasses import dataclass, field

from studies.findings import Finding, HasFindings
from studies.spec.provenance import Provenance


@dataclass(frozen=True)
class Allowance:
    """What one receptor allows."""

    name: str
    distance: float
    limit: float | None
    """On this study's reading, at the frequency used. None if it limits only the other reading."""
    max_charge: float
    """Under all its limits."""
    limited_by: str
    """`vibration` or `airblast`."""
    limits: dict[str, str]
    """Each of those two that is limited → its limit, with its unit."""
    charges: dict[str, float]
    """The same → the charge that it allows."""
    frequency: str | None
    """At which the limit on vibration is read, in words, if that matters."""
    monitored: str
    """`yes`, `nearby` or `no`. Unless `yes`, it is allowed no more than the worst location."""
    outside: bool
    readings: int
    """How many the records have at it."""
    unmonitored_charge: float | None
    """Under `osmre`, all that a blast may use if no seismograph records it."""
    verdict: str | None = None
    chance_of_exceeding: float | None = None


@dataclass(frozen=True)
class ShotPlan(HasFindings):
    """The largest charge per delay that every receptor allows."""

    max_charge: float
    governed_by: str
    """A receptor's name."""
    limited_by: str
    outside: bool
    confidence: float
    receptors: list[Allowance]
    """In the order of their file."""
    findings: list[Finding]
    provenance: Provenance = field(repr=False)
    kind: str | None = None
    """The kind of blast that it is for, if the records have several."""
    unmonitored_charge: float | None = None
    """The least of the receptors'."""
    charge: float | None = None
    """The one that was asked about. The rest is None without it."""
    verdict: str | None = None
    chance_of_exceeding: float | None = None
    """That the limit of any receptor is exceeded."""
