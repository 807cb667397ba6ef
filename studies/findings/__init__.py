"""What travels with every answer, and what the user has settled. Nothing heavy is imported here."""

from studies.findings.ambiguity import Ambiguity
from studies.findings.decisions import NONE_SETTLED, Decision, Decisions
from studies.findings.finding import (
    Finding,
    HasFindings,
    OpenPointError,
    at_level,
    caution,
    detail,
    name_lines,
    open_point,
    require_settled,
    texts,
)

__all__ = [
    "NONE_SETTLED",
    "Ambiguity",
    "Decision",
    "Decisions",
    "Finding",
    "HasFindings",
    "OpenPointError",
    "at_level",
    "caution",
    "detail",
    "name_lines",
    "open_point",
    "require_settled",
    "texts",
]
