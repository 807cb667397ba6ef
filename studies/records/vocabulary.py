"""The words that are recognised in any field's sheets, and the functions that match them.

Unless noted, each constant is a regular expression for whole words of a text in the form that
`plain_words` gives. A *field* is blasting or backfill, say, and adds its words in its `Layout`.
"""

import re
import unicodedata

CAMEL_CASE_GAP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
"""Matches between the words of `MaxCharge`, in a text as it was written."""


def plain_words(text: str) -> str:
    """Lower-case words without accents or punctuation: `MaxCharge_Año` is `max charge ano`."""
    text = CAMEL_CASE_GAP.sub(" ", re.sub(r"[º°#№]", " ", text))
    text = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i").replace("ł", "l"))
    return " ".join(re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", text)))


def mentions(words: str, pattern: str) -> bool:
    """Whether the pattern matches whole words. An empty pattern matches nothing."""
    return bool(pattern and re.search(_whole_words(pattern), words))


def without(words: str, pattern: str) -> str:
    """The words, with every whole-word match of the pattern removed."""
    return " ".join(re.sub(_whole_words(pattern), " ", words).split())


def _whole_words(pattern: str) -> str:
    """The pattern, limited to whole words. Each Chinese character counts as a word."""
    letter, chinese = "[a-zа-я0-9]", "[\u4e00-\u9fff]"
    return f"(?:(?<!{letter})|(?={chinese}))(?:{pattern})(?:(?!{letter})|(?<={chinese}))"


# Headings of columns that are not inputs.

PREDICTED = (
    r"pred|predi[ck]\w*|estim\w*|est|calc\w*|expected|forecast|fitted|model\w*|theoretical|residual"
    r"|error|previst[oa]|predich[oa]|^(upper|lower)$"
)
LIMITS = (
    r"(?<!liquid )(?<!plastic )limite?|allow\w*|permi\w*|safe|criteri\w*|threshold|required|pass"
    r"|exceed\w*|complian\w*|cumpl\w*|conform\w*|eingehalten"
)
NOTES = (
    r"remarks?|comments?|notes?|observations?|observaciones|observacoes|comentarios?|remarques?"
    r"|bemerkung\w*|description|status|result|备注"
)
PEOPLE = r"operator|engineer|technician|by"
REMARKS = f"{NOTES}|{PEOPLE}"
"""Words for a column of free text: notes, or the name of who did the work."""
IDENTIFIERS = (
    r"id|idx|uid|uuid|serial|seriennummer|ref|unnamed|column \d+$|file\w*|^$|s n$|序号|编号"
    r"|^(sl|sr|s|row|obs|lfd) ?n[or]$|^(row )?index$"
    r"|^(no|nr|nro|num|number|numero|sn|row|line|item|obs|case|group|code|name|fold|split|set)$"
    r"|^((no|nr|num|index) (de |of )?)?(specimen|sample|test|record|reading|report|entry"
    r"|rep|replicate|muestra|event|job|ticket)"
    r"( (no?|nr|num|number|name|code|label|index))?$"
)
TRANSFORMS = r"scaled?|sqrt|root|log|log10|ln"
"""Words for a column that is a function of other columns, as in `Scaled distance`."""

# Words that modify a heading, or show how to read its unit.

QUALIFIERS = (
    r"type|tipo|content|ratio|dosage|dose|number|nos?|n|nr|num|total|av|avg|average|max|min"
    r"|of|to|per|de|del|du|do|da|kg|m3|\d+"
)
"""Words that leave a quantity the same quantity, as in `Water content`."""
REPEATED = (
    r"re ?(test|read|check|measur|survey|break|vis)\w*|corr|correct\w*|corregid[oa]|corrig\w*"
    r"|korrig\w*|amend\w*|repeat\w*|dupe?|duplica\w*|updated|actual|final"
)
"""Words for a second measurement or a correction."""
TYPE = r"type|tipo"
"""Words for a column of categories, as in `Binder type`."""
UNIT = r"units?|uom|unidad|unidades|unite|einheit"
"""Words for a column whose cells give another column's unit."""
PER_AMOUNT = r"(per|por|pro|par) (m|ml|meter|metre|metro|ft|foot|t|ton|tonne|m3)"
"""Words that make a quantity a rate, as in `Charge per metre`."""
MOLAR = r"molar\w*|naoh|koh|hcl|conc|concentration|solution|activator"
"""Words beside which a capital M means molarity, and not metres."""
PERIOD = r"age|time|period|curing|cure|edad|idade|^t$|龄期"
"""Words beside which a letter or a word such as `day` is a unit, as in `Age (d)`."""

# Dates.

DATE = r"date|dated|datetime|timestamp|fecha|\w*datum|data|tarih\w*|tanggal|дата|日期"
DAY = r"^((cast|casting|poured|made|test|tested|broken|fired) ?)?(on|day|when|dia|jour|tag)?$"
"""Headings that may stand over dates, but also over other numbers."""
EVENTS = (
    r"blast(ing|ed)?|shot|fir(ed|ing)|event|round|voladura|tronadura|disparo|tir|spreng(ung)?"
    r"|desmonte|cast(ing)?|pour(ed)?|batch(ed)?|made|mix(ed|ing)?|vaciado|colado|coulage"
)
"""Words for the firing of a blast or the casting of a mix, as in `Fired on`."""
DATE_FILLERS = r"time|day|on|of|the|and|de|del|du|do|da|hora"
"""Words that leave a date the same date, as in `Date and time of the blast`."""
PAPERWORK = (
    r"enter\w*|entry|report\w*|calibrat\w*|cal|print\w*|export\w*|download\w*|upload\w*|modified"
    r"|updated|created|issued?|received|approved|review\w*|invoice\w*|informe|rapport|bericht\w*"
)
"""Words for the date of a document and not of the blast or casting, as in `Date entered`."""
TIME = r"^(event )?time( of \w+)?$|^(hora|heure|zeit|year|month|day)$"
"""Whole headings for a time of day, or for one part of a date."""
MONTHS = (
    "jan|ene|gen", "fe[bv]", "mar|mrz", "a[pbv]r", "ma[yig]", "jun|juin|giu",
    "jul|juil|lug", "aug|ago|aou", "se[pt]", "o[ckut]t", "nov", "d[ei][cz]",
)  # fmt: skip
"""How each month's name starts in English, Spanish, Portuguese, French, Italian and German."""

# Cells of flags and labels. YES and NO are whole cells in lower case, and not patterns.

YES = ("yes", "y", "true", "x", "✓", "✔", "si", "sí", "sim", "oui", "ja", "да", "是", "1")
NO = ("no", "n", "false", "não", "nao", "non", "nein", "нет", "否", "0")
VERDICTS = r"^(pass(ed)?|fail(ed)?|(not? ?|n)?ok|(non ?)?(complian\w+|conform\w*)|exceed\w*)$"
"""Whole cells that say whether a result met its limit."""

# Cells or headings that mark the user's split of the rows.

TRAINING = r"train|training|fit|calibration"
TESTING = r"test|testing|hold ?out|held ?out"
VALIDATION = r"val|valid|validation"

# Words in place of a result, or beside one.

NEGATION = r"not|no|non|never|t|without|sin|nicht|pas|nao|keine?"
"""The `t` is what `plain_words` leaves of "n't"."""
NOT_MEASURED = (
    r"(not|no|never|un) ?(yet )?(tested|test|monitored|monitor(ing)?|measured|deployed|installed"
    r"|set up|sampled|sample|cast|due|available|data|result)|lost|missing|missed|pending|awaiting"
    r"|planned|scheduled|cancell?ed|postponed|not (yet )?fired"
    r"|to be tested|tb[acd]|(still )?curing|false trigger|(battery (flat|dead)|(flat|dead) battery)"
    r"|perdid[oa]|pendiente|no ensayad[oa]|non teste|nicht (gemessen|gepruft)|未测"
)
"""Words that say that no result was obtained, or none yet."""
ESTIMATED = (
    r"est|estimated?|estimad[oa]|estimee?|geschatzt|project(ed|ion)|predict(ed|ion)|forecast(ed)?"
    r"|(extra|inter)polat\w+|calculated|modell?ed|assumed|inferred|expected"
)
"""Words for a number that was worked out or guessed, and not measured."""
FILLERS = (
    r"the|a|an|was|were|is|it|did|didn|has|had|been|and|too|to|of|all|cylinders?|specimens?|cubes?"
    r"|samples?|results?|reading|monitor|seismograph|instrument|geophone|unit|level|trigger"
    r"|threshold|detection|lo[dq]|recorded"
)
"""Words that complete a phrase without changing its meaning."""
HARMLESS_MARKS = r"approx\w*|about|ca|circa|aprox\w*|env|peak|max|[a-flrtvxyz]"
"""Words for "about" or "peak", and the letter of a footnote or an axis. None changes a number."""
ABOUT_THE_RESULT = (
    r"true|actual|real|peak|reading|value|result|ppv|strength|ucs|range|scale|geophone|sensor"
    r"|instrument|seismograph|channel"
)
"""Words which show that a remark is about the result or its instrument."""
BEYOND = {
    1: r"higher|greater|larger|more than|at least|minimum|lower bound|beyond|out of|outside|above"
    r"|full|maxed|pegged|topped|capped|truncated|cut off|under ?(read|stat|report)\w*",
    -1: r"lower|weaker|less than|at most|upper bound|over ?(read|stat|report)\w*",
}
"""Words that may say that the true result was higher (+1) or lower (−1) than the written one."""
SET_LEVELS = r"trigger\w*|alert|alarm|target|design|specs?|specified|range"
"""Words for a level that was set, and not measured."""
