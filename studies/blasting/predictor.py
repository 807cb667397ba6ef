"""The Python interface of a blasting study, and of a new site that has no records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from studies.answers.amounts import Amount
from studies.answers.rows import Answer
from studies.answers.site_margins import with_site_margins
from studies.blasting import site_findings
from studies.blasting.charge import Charge, ChargeQuestion, SafeDistance
from studies.blasting.check.compliance import Compliance, check_readings
from studies.blasting.check.period import Day
from studies.blasting.fitted import FittedSite, Settings
from studies.blasting.limits.columns import read_stated
from studies.blasting.limits.limit import Limits
from studies.blasting.model.priors import VIBRATION, Prior
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.question import PlanQuestion
from studies.blasting.plan.shot import ShotPlan, plan_shot
from studies.blasting.predict import predict_rows
from studies.blasting.receptors import Source
from studies.blasting.upper_bound import NewSiteBound
from studies.findings import Finding, texts
from studies.records.records import Schema
from studies.records.sheet import Sheet
from studies.records.units import LARGEST_MEASURE, convert, kind_of
from studies.spec.provenance import Provenance
from wrf.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

US_UNITS = frozenset({"ft", "yd", "mi", "lb", "in/s", "psi"})
_MAX_DISTANCE_EXPONENT = 4.0
"""The largest exponent of distance, b, that is accepted in a user's law."""


@with_site_margins
@dataclass(frozen=True)
class BlastPredictor(FittedSite):
    """What `studies.load` returns for a blasting study. For its attributes, see `FittedSite`.

    An amount is a number in the records' unit, or text with a unit, such as "300 ft". Answers are
    in the records' units. A shot is `outside` if it is unlike those on record. The example uses
    the study that these commands make:

        python -m studies.samples
        python -m studies.ppv --data simulated-season.csv

    Examples
    --------
    >>> import studies.ppv
    >>> model = studies.load(studies.ppv.STUDY)
    >>> 80 < model.max_charge(400, limit=10).max_charge < 130  # kg
    True
    >>> round(model.safe_distance(60, limit=10).safe_distance, -2)  # m
    300.0
    >>> planned = pd.DataFrame({"distance": [200, 500], "charge": [80, 80]})
    >>> model.predict(planned, limit=10)["verdict"].tolist()
    ['fail', 'pass']
    >>> model.plan("simulated-receptors.csv", at=(451000, 5620000)).governed_by
    'Rose Cottage'
    >>> model.check("simulated-season.csv", receptors="simulated-receptors.csv").status
    'exceeds'
    """

    def max_charge(
        self,
        distance: Amount,
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> Charge:
        """The largest charge per delay that meets a limit.

        Parameters
        ----------
        distance
            From the blast to the place to protect.
        limit
            An amount, a standard's name, or a table of frequency and limit as a `Path` or a
            `DataFrame`. All in a list apply, and so does any limit in site.toml.
        confidence
            The share of readings that should stay under the limit.
        design
            Values of other inputs: the location, coordinates, or the blast's whole design. With no
            location, the answer holds for every recorded location, and for one never monitored.
        frequency
            In Hz, for a limit that depends on it. By default the recorded frequencies, or 4 Hz.

        Returns
        -------
        The `max_charge`, the `notes` to read first, and the `factors` by which the upper bound
        differs from the quoted 95% line.
        """
        return ChargeQuestion.of(self, limit, confidence, design, frequency).max_charge(distance)

    def max_charges(
        self,
        distances: Sequence[Amount],
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> list[Charge]:
        """As for `max_charge`, at up to 1,000 distances. A charge is NaN where there is none."""
        return ChargeQuestion.of(self, limit, confidence, design, frequency).max_charges(distances)

    def charge_table(
        self,
        distances: Sequence[Amount],
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> pd.DataFrame:
        """As for `max_charges`, but a table with a row for each distance, without the factors."""
        answers = self.max_charges(distances, limit, confidence, design=design, frequency=frequency)
        columns = ["distance", "limit", "max_charge", "site_law_charge", "outside"]
        if any(each.unmonitored_charge for each in answers):
            columns.append("unmonitored_charge")
        findings = (each for answer in answers for each in answer.findings)
        return self.provenance.stamp(pd.DataFrame(map(vars, answers))[columns], findings)

    def charge_chart(
        self,
        distances: Sequence[Amount],
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
        site: str | None = None,
    ) -> "Figure":
        """As for `max_charges`, but an A4 chart for the wall, headed by the name of the `site`."""
        from studies.blasting.present.printouts import wall_chart

        question = ChargeQuestion.of(self, limit, confidence, design, frequency)
        return wall_chart(question, distances, site)

    def safe_distance(
        self,
        charge: Amount,
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> SafeDistance:
        """The distance beyond which a `charge` per delay passes. Otherwise as for `max_charge`."""
        return ChargeQuestion.of(self, limit, confidence, design, frequency).safe_distance(charge)

    def predict(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
    ) -> pd.DataFrame:
        """What each planned blast will read.

        Parameters
        ----------
        X
            The blasts, with a distance and a charge each. A row's location, coordinates, design,
            own limit, frequency and measured reading count too, if there are such columns.
        confidence, limit, frequency
            As for `max_charge`.

        Returns
        -------
        `prediction`, `upper` and `outside`, on the index of `X`. With a limit, also `limit`,
        `verdict` and `chance_of_exceeding`, and `as_measured` if a row has a reading to judge.
        """
        answer = predict_rows(self, X, confidence, limit, frequency)
        return self.provenance.stamp(answer.table, answer.findings)

    def answer(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
    ) -> Answer:
        """As for `predict`, but the `table` together with its `findings`."""
        return predict_rows(self, X, confidence, limit, frequency)

    def cautions(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
    ) -> list[str]:
        """As for `predict`, but the sentences to read before acting on its table."""
        return predict_rows(self, X, confidence, limit, frequency).notes

    def plan(
        self,
        receptors: Source | None = None,
        at: Sequence[float] | None = None,
        charge: Amount | None = None,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
        design: Settings = None,
    ) -> ShotPlan:
        """The largest charge per delay that every receptor allows, and what each allows alone.

        Limits on the other quantity, airblast or vibration, apply too if the site's folder has
        records of that quantity.

        Parameters
        ----------
        receptors
            A file or a table: a name, a distance or coordinates, and a limit for each.
            By default, those of site.toml.
        at
            The shot's easting and northing, and perhaps its level, on the receptors' grid.
        charge
            A charge per delay to pass or fail.
        confidence
            The share of readings that should stay under the limit, at each receptor on its own.
        limit, frequency
            A further limit for every receptor, and the frequency for receptors that give none.
        design
            The kind of blast, or its whole design. With no kind, the loudest kind is assumed.

        Returns
        -------
        The `max_charge`, the receptor that it is `governed_by`, and what each of the `receptors`
        allows. With a `charge`, also its `verdict` and `chance_of_exceeding`.
        """
        question = PlanQuestion.of(self, receptors, confidence, limit, frequency, design)
        return plan_shot(question, at, charge)

    def charge_map(
        self,
        receptors: Source | None = None,
        at: Sequence[float] | None = None,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
        design: Settings = None,
        site: str | None = None,
    ) -> "Figure":
        """As for `plan`, but an A4 map of the whole pit, headed by the name of the `site`."""
        from studies.blasting.present.printouts import pit_map

        question = PlanQuestion.of(self, receptors, confidence, limit, frequency, design)
        return pit_map(question, None if at is None else plan_shot(question, at), site)

    def check(
        self,
        data: Source,
        limit: Limits | None = None,
        *,
        receptors: Source | None = None,
        start: Day = None,
        end: Day = None,
        sheet: str | None = None,
    ) -> Compliance:
        """Compare measured readings with their limits, and with what earlier blasts predict.

        Parameters
        ----------
        data, sheet
            A file or a table of readings, and the workbook's sheet.
        limit, receptors
            A limit for every reading, and a file or a table with each receptor's.
        start, end
            The first and the last day to check, as dates or as "2026-03-31".

        Returns
        -------
        The `status`, the `readings`, and those that are `exceedances`, `undecided` or `unusual`.
        """
        return check_readings(
            data,
            limit,
            receptors=receptors,
            start=start,
            end=end,
            sheet=sheet,
            airblast=self.scale.is_airblast,
            fitted=self,
            provenance=self.provenance,
        )

    def compliance_page(self, found: Compliance, site: str | None = None) -> str:
        """`found`, a result of `check`, as HTML for a regulator, headed by the `site`'s name."""
        from studies.blasting.present.printouts import compliance_page

        return compliance_page(found, site)

    def read_stated(self, sheet: Sheet) -> tuple[pd.DataFrame, list[Finding]]:
        """The limits, frequencies and readings in a sheet of planned blasts, for `predict`."""
        return read_stated(sheet, self.schema)

    def summary(self) -> list[str]:
        """Sentences on the site law, and on anything that prevents or weakens an answer."""
        if self.site is None:
            return []
        # A shot midway through the recorded ranges of log distance and log charge.
        log_middle_shot = (self.site.laws.least + self.site.laws.most)[None] / 2
        row = self.scale.moved(self.read_design(None), log_middle_shot)
        return site_findings.summary(self.site) + texts(self.bound.findings(row))


def new_site(
    law: tuple[float, float] | None = None,
    *,
    law_units: str | None = None,
    units: tuple[str, str, str] | None = None,
    prior: Prior = VIBRATION,
) -> BlastPredictor:
    """A predictor that rests on no records. Every amount that it is given must have a unit.

    Parameters
    ----------
    law
        K and b of your median law, reading = K / scaled distance^b. The usual scatter is added to
        it. Without a law, the answer also allows for how much sites differ.
    law_units
        `metric` for mm/s (or kPa), m and kg, or `us` for in/s (or psi), ft and lb. It is metric by
        default, but must be given with a `law` if any of `units` is a US unit.
    units
        The units of the answers' distance, charge and reading. By default m, kg and the prior's.
    prior
        The published law and scatter of vibration, or of airblast.

    Examples
    --------
    >>> new_site().max_charge("300 m", "10 mm/s").max_charge
    29.63
    """
    if law and not (0 < law[0] < LARGEST_MEASURE and 0 < law[1] <= _MAX_DISTANCE_EXPONENT):
        raise InputError(
            f"A law needs K above zero and b from 0 to {_MAX_DISTANCE_EXPONENT:g}, such as "
            f"1140,1.6; not {law[0]:g},{law[1]:g}."
        )
    units = units or ("m", "kg", prior.unit)
    if law and law_units is None and US_UNITS.intersection(units):
        raise InputError(
            "The question is in US units, so the law may be too. Add --law-units us if it is in "
            "in/s (or psi), ft and lb, or --law-units metric if it is in mm/s (or kPa), m and kg."
        )
    if law_units not in (None, "metric", "us"):
        raise InputError(f"A law's units are 'metric' or 'us', not {law_units!r}.")
    source = f"the law K = {law[0]:g}, b = {law[1]:g}" if law else "published figures"
    if law and law_units == "us":
        law, source = _metric_law(*law, prior), f"{source} in US units"
    roles = {"distance": "distance", "charge": "charge"}
    unit_by_column = dict(zip([*roles, "reading"], units, strict=True))
    scale = LogScale(Schema("reading", list(roles), [], None, roles, unit_by_column))
    published_bound = NewSiteBound(scale, prior, law)
    provenance = Provenance("a new site", f"no records, but {source}", rows=0)
    return BlastPredictor(scale, published_bound, published_bound.line, None, provenance)


def _metric_law(K: float, b: float, prior: Prior) -> tuple[float, float]:
    """The K and b of a law in US units, converted to metric units."""
    us_unit = "in/s" if kind_of(prior.unit) == "velocity" else "psi"
    scaled_distance_factor = convert(1.0, "ft", "m") / convert(1.0, "lb", "kg") ** prior.scaling
    return convert(K, us_unit, prior.unit) * scaled_distance_factor**b, b
