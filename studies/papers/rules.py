"""Each swarm under both sets of rules."""

from studies.training.plan import Plan
from wrf.choices import SWARM_RULES
from wrf.weights import SWARMS


def ruled(plan: Plan, method: str, rules: str) -> str:
    """The name of a swarm's model under these rules."""
    return method if rules == plan.rules else _name_under(method, rules)


def other_rules(usual: str) -> list[tuple[str, str, str]]:
    """Each swarm, the rules other than a plain run's `usual` ones, and the name of that model."""
    return [
        (method, rules, _name_under(method, rules))
        for method in SWARMS
        for rules in SWARM_RULES
        if rules != usual
    ]


def _name_under(method: str, rules: str) -> str:
    return f"{method}_{rules}"
