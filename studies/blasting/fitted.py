"""What plans and checks ask of a predictor. See `BlastPredictor` for each part."""

from typing import Protocol

from studies.blasting.law_equations import QuotedLine
from studies.blasting.model.scale import LogScale
from studies.blasting.model.site_model import SiteModel
from studies.blasting.site_summary import Site
from studies.blasting.upper_bound import Bounded
from studies.findings import Decisions, Finding
from studies.records.records import Records
from studies.spec.provenance import Provenance
from wrf.errors import InputError


class Fitted(Protocol):
    @property
    def scale(self) -> LogScale: ...

    @property
    def model(self) -> SiteModel | Bounded: ...

    @property
    def bound(self) -> Bounded: ...

    @property
    def line(self) -> QuotedLine: ...

    @property
    def site(self) -> Site | None: ...

    @property
    def provenance(self) -> Provenance: ...

    @property
    def records(self) -> Records | None: ...

    @property
    def decisions(self) -> Decisions: ...

    @property
    def findings(self) -> list[Finding]: ...


def site_of(fitted: Fitted) -> Site:
    if fitted.site is None:
        raise InputError("This needs a site's records. Without any, ask for a charge.")
    return fitted.site
