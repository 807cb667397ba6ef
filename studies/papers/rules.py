"""Each swarm under both sets of rules."""

from studies.training.plan import Plan
from wrf.choices import SWARM_RULES
from wrf.weights import SWARMS


def ruled(plan: Plan, method: str, rules: str) -> str:
    """The name of a swarm's model under these rules."""
    return method if rules == plan.rules else f"{method}_{rules}"


def other_rules(plan: Plan) -> list[tuple[str, str, str]]:
    """Each swarm, the rules that a plain run does not give it, and the name of that model."""
    return [
        (method, rules, ruled(plan, method, rules))
        for method in SWARMS
        for rules in SWARM_RULES
        if rules != plan.rules
    ]
