"""Names that tell variants of one rule apart in a study's table."""

from __future__ import annotations

from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import catalog
from relaxmpi.solvers.plan import Plan


def full_name(rule: Rule | Plan) -> str:
    """With the parameters that differ from the built-in rule's, as in bp(damping=0)."""
    usual = catalog()[rule.name].params if rule.name in catalog() else {}
    changed = ", ".join(f"{name}={given}" for name, given in rule.params.items() if given != usual.get(name))
    return f"{rule.name}({changed})" if changed else rule.name
