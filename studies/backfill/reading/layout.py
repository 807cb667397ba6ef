"""The layout of a laboratory's sheet: the columns that it has, and those not chosen as inputs."""

from studies.backfill.reading.vocabulary import (
    AGE,
    BINDER,
    BINDER_WORDS,
    MIX,
    OTHER_RESULTS,
    SOLIDS,
    STRENGTH,
    TARGET_STRENGTH,
)
from studies.records.layout import Layout
from studies.records.sheet import ReadingRules

# Regular expressions for the words of a heading.
_INGREDIENTS_AND_CURING = (
    rf"{BINDER_WORDS}|tailings?|relaves?|slag|ggbf?s|escoria|laitier|huttensand|(fly ?)?ash|ceniza"
    r"|cendres?|flugasche|lime|gypsum|sand|aggregate|water|fines|admixture|additive|fib(er|re)s?"
    r"|curing( temp\w*)?|(super)?plastici[sz]er|silica fume|(blast )?furnace|(coarse|fine) aggr\w*"
)
_BOOKKEEPING = (
    r"^(town|city|county|region|address|job|project|client|customer|contractor|order|invoice|truck"
    r"|driver|inspector|shift|crew|ciudad|obra|proyecto|projeto|cliente|contratista|cidade|ville"
    r"|chantier|projet|stadt|baustelle|projekt|auftrag\w*|kunde|cantiere|объект|заказчик|工程|项目"
    r"|stope|destination|pour location|tajeo|caseron|realce|采场)"
    r"( ?(type|name|id|no?|nr|num|number|code|site|名称))?$"
)
_SPECIMEN_NAMES = (
    r"^((no|nr|num|index) (de |of )?)?(cylinder|cube|probeta)"
    r"( (no?|nr|num|number|name|code|label|index))?$"
)


def _lab_rules() -> ReadingRules:
    """The import is delayed, since it loads pandas and would slow down --help."""
    from studies.backfill.reading.rules import LabRules

    return LabRules()


LAYOUT = Layout(
    target=STRENGTH,
    roles=(AGE, BINDER, SOLIDS),
    group=MIX,
    outcomes=(STRENGTH, OTHER_RESULTS),
    setting_words=_INGREDIENTS_AND_CURING,
    never_inputs=(
        (TARGET_STRENGTH, "a prediction or a limit"),
        (_SPECIMEN_NAMES, "an identifier"),
        (_BOOKKEEPING, "bookkeeping"),
    ),
    rules=_lab_rules,
)
