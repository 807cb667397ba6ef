"""Gene expression programming (Ferreira 2001): a formula for the target, found by evolution."""

from wrf.learners.gep.printing import formula_of
from wrf.learners.gep.search import fit_gep

__all__ = ["fit_gep", "formula_of"]
