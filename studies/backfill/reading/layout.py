"""The columns of a backfill laboratory's sheet, in the words that laboratories use."""

from studies.records.layout import Layout, RangeEnd, Role
from studies.records.sheet import ReadingRules

_BINDER = (
    r"binder|cement|opc|cemento|cimento|ciment|liant|zement|aglomerante|baglayici|цемент\w*|水泥"
)
_BEFORE_ANY_PART = r"^(?:(?!slag|ggbf?s|ash\b|lime|gypsum|silica|replace|substitut).)*"
"""`Slag (% of binder)` and `Slag cement` name a part of the binder."""
_MIX = r"mix|mixture|recipe|recette|rezeptur|mezcla|melange|mistura|mischung"
_NUMBER = r"no?|nr|num|number|numero|id|ref|name|code|design|de"
_AIMED_AT = r"(target|design|specified) (\d+ ?(d|days?) )?(ucs|strength)"
REQUIRED = (
    r"required|requirement|reqd?|target|design|specified|spec|specification|criteri\w*|limite?"
    r"|requerid[ao]|requise?|exigid[ao]|exigee?|especificad[ao]|diseno|objetivo|soll\w*|设计|要求"
)
"""In a heading: what a batch must reach, as against what it did."""

STRENGTH = Role(
    "target",
    "compressive strength",
    (
        r"ucs\d*d?|compressive|compresion|compressao|compression|druckfestigkeit|抗压强度",
        r"strength|resistencia|resistance|rcs|rcu|强度|resistenza|прочность|dayanim\w*|kuat tekan",
        r"^(qu|fc|f c|fcu|fcm|cs|sigma c|σ ?c)( ?\d+ ?(d|days?)?)?$",
        r"(peak|failure|max\w*) stress",
    ),
    rf"{_AIMED_AT}|tensile|flexural|shear|cement strength|grade|class|log|ln|std|sd|age|units?",
    ("MPa", "kPa", "Pa", "psi", "ksi", "kgf/cm²"),
    required=True,
    sure=2,
    usual=(0.02, 150),
    floor=RangeEnd(
        "too weak to test",
        r"soft|weak|unset|uncured|(no|not|never|t|to) (set|cure|cured|harden|hardened|strength)"
        r"|^(dns|nil)$|crumbl\w*|collaps\w*|fell apart|disintegrat\w*|slumped|liquid|mush\w*"
        r"|(no|sin) fragu\w*|bland[oa]|nao endure\w*|(pas|non) (de )?(pris|durci)e?|trop mou"
        r"|zu weich|nicht (erhartet|abgebunden)|未凝固?|未成型|未固结",
        adverse=True,
    ),
)
AGE = Role(
    "age",
    "curing age",
    (
        r"^((curing|cure|test|testing|break|specimen|sample) )?age( (at|of|in) \w+)?$"
        r"|edad|idade|龄期|(curing|cure) (time|period|days?|duration)"
        r"|days (of )?(curing|cured)|curado",
        r"^(((test|break) )?days?|dias|jours|curing|cure|(pruf)?alter)$",
        r"^(t|time)$",
    ),
    r"temp\w*|humidity",
    ("days", "hours", "weeks"),
    sure=2,
    assumed_unit="days",
    within_group=True,
    levels=(28, 1, 2, 3, 7, 14, 21, 56, 60, 90, 91, 112, 120, 180, 360, 365),
)
BINDER = Role(
    "binder",
    "binder content or ratio",
    (
        rf"(?!.*(cement|opc) (in|of) binder){_BEFORE_ANY_PART}\bbinder|bindemittel"
        r"|^(ctr|tcr|c t|t c|bw|b t|c s)( ratio)?$|灰砂比"
        rf"|({_BINDER}) (to )?(tailings?|sand|relaves?)|(tailings?|sand) (to )?({_BINDER})",
        rf"(?!.*(replace|substitut)){_BEFORE_ANY_PART}\b({_BINDER})|水泥",
        _BINDER,
    ),
    r"type|tipo|grade|class|brand|strength|water|agua|[wa] [cb]|cost|price|density|fineness|name",
    ("%", "kg/m³", "t/m³", "lb/yd³", "kg", "g", "t", "lb"),
    ratios=True,
)
SOLIDS = Role(
    "solids",
    "solids content",
    (
        r"solids?|solidos|solides|feststoff\w*|(mass|slurry|pulp) (concentration|fraction)|浓度"
        r"|kati orani|твердого",
        r"^(mc|cw|sc|concentration|(pulp|slurry) density)$",
    ),
    r"gravity|sg|water",
    ("%",),
    positive=True,
    sure=1,
    usual=(50, 90),
)
MIX = Role(
    "group",
    "mix",
    (
        rf"^(({_NUMBER}) )*({_MIX})( ({_NUMBER}))*$",
        rf"^batch( ({_NUMBER}))*$",
        r"^pour (id|ref|code)$",  # not its number, which may start again in each stope
    ),
    text=True,
)
OTHER_RESULTS = Role(
    "results",
    "another test result",
    (
        r"slump|asentamiento|flow|spread|bleed\w*|modulus|strain|tensile|flexural"
        r"|yield stress|cohesion|upv|(peak|failure|max\w*) (load|force|stress)"
        r"|pulse velocity|ucs|result|porosi\w*|porosidade?|absor[pc]\w*|permeabili\w*|shrinkage"
        r"|resistivity|rebound|setting time|void ratio|abatimento|affaissement|ausbreitmass|孔隙率"
        r"|revenimiento|坍落度|扩展度|泌水率|carga (maxima|de r[ou]p?tura)"
        r"|bruch(last|kraft)|charge de rupture",
        r"^((specimen|sample|cyl\w*|wet|dry|bulk|avg|average|mean|\d+) )*"
        r"(load|force|mass|weight|wt|density|height|ht|diameter|dia|length|area)( ?\d| [a-f])?$",
        r"(failure|fracture|break) (mode|type|pattern)|(mode|type) of (failure|fracture|break)",
    ),
)
_INGREDIENTS = (
    rf"{_BINDER}|tailings?|relaves?|slag|ggbf?s|escoria|laitier|huttensand|(fly ?)?ash|ceniza"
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
_SPECIMEN = (
    r"^((no|nr|num|index) (de |of )?)?(cylinder|cube|probeta)"
    r"( (no?|nr|num|number|name|code|label|index))?$"
)


def _rules() -> ReadingRules:
    from studies.backfill.reading.rules import LabRules

    return LabRules(STRENGTH, AGE, BINDER, OTHER_RESULTS, REQUIRED)


LAYOUT = Layout(
    target=STRENGTH,
    roles=(AGE, BINDER, SOLIDS),
    group=MIX,
    outcomes=(STRENGTH, OTHER_RESULTS),
    quantities=_INGREDIENTS,
    never_inputs=(
        (_AIMED_AT, "a prediction or a limit"),
        (_SPECIMEN, "an identifier"),
        (_BOOKKEEPING, "bookkeeping"),
    ),
    rules=_rules,
)
