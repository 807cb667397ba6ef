"""The headings, in several languages, by which a blasting sheet's columns get their roles.

A `Role` is a meaning that a column can have. Its arguments are its name, its label in messages, its
patterns (the most certain first), a pattern that rules a heading out, and its units. Patterns match
whole words of a heading in lower case, without its unit, accents or punctuation. Of its keywords:

- `sure` is how many of the first patterns are certain (by default, all). Later ones give a guess.
- `usual` is the range, in the first unit, of such a column's median.
- `floor` and `ceiling` are how cells say that a value is below or above a range. `zero` means that
  0 says so too, and `adverse` that values at that end are the dangerous ones.
- `text` marks a column of labels, `signed` one that may be negative, `positive` one that cannot be
  0, `per_group` one with one value for each blast, and `is_place` one that names the monitors.
- `partner` is a role without which this one is of no use.
- `components` are a reading's directions, and `meanings` the measures that a reading may be.

No slow library is imported here.
"""

from dataclasses import replace

from studies.records.layout import RangeEnd, Role
from studies.records.units import kind_of
from studies.records.vocabulary import mentions

_VELOCITY_UNITS = ("mm/s", "cm/s", "m/s", "µm/s", "in/s")
_LENGTH_UNITS = ("m", "km", "ft", "yd", "mi")
_MASS_UNITS = ("kg", "g", "t", "lb")
DELAY = r"delay|8 ?ms|retardo|espera|retard|ritardo|zund\w*stufe|gecikme\w*|замедлени\w+"
EXPLOSIVE = r"charges?|explosives?|carga|explosivos?|carica|lade?menge|sarj|заряд\w*|药量"
_PER_DELAY = rf"({EXPLOSIVE}|q|w|kgs?|lbs?|pounds|weight|wt|mass|^(max )?per) (.* )?({DELAY})"
_DISTANCE = r"dist|distance|distancia|distanza|distanz|abstand|entf|entfernung|mesafe|uzaklik|jarak"
VECTOR_SUM = r"pvs|vs|vector|vectorial|resultante?|sum|suma|svp|vr|ppvr"
# Words of a column that holds a prediction, a target or a setting, and not a measurement
NOT_MEASURED = r"usbm|trigger\w*|(target|design) ppv"
_NOT_A_READING = (
    rf"{NOT_MEASURED}|freq\w*|frec\w*|time|date|log|ln|scaled|k|units?|air|accel\w*|disp\w*|wave"
)
_MICROPHONE = r"microphone|micl|mic (peak|l|pa|psi|pspl|pressure)"
_PARTICLE_VELOCITY = r"ppv|vpp|particle ?vel\w*|velocidad.* particulas?|振速|振动速度"
_VIBRATION = (
    r"vib|vibrations?|vibracion|vibracao|tremor|velocity|velocidade?|vitesse|velocita|v ?max"
    r"|schwinggeschwindigkeit|erschutterung|titresim|parcacik hizi|скорость"
)
# What may come before a direction's letter, as in `PPV T` or `Vz`
_COMPONENT_PREFIX = r"ppv|vpp|v|peak|vel|velocity|velocidade?|vitesse"
_DIRECTION = r"trans?|transvers\w*|vert|vertical|long|longitudinal|radial|[tvlrxyz]"


def _lacking(*words: str) -> str:
    """The start of a pattern for headings that have none of the words."""
    return rf"^(?!.*\b({'|'.join(words)})\b).*"


def _component_role(name: str, words: str) -> Role:
    return Role(name, f"the {name} component", (words,), _NOT_A_READING, _VELOCITY_UNITS)


# The reading

DIRECTIONS = (
    _component_role("transverse", rf"trans?|transvers\w*|({_COMPONENT_PREFIX}) ?[ty]|t (ppv|peak)"),
    _component_role("vertical", rf"vert|vertical|({_COMPONENT_PREFIX}) ?[vz]|v (ppv|peak)"),
    _component_role(
        "longitudinal", rf"long|longitudinal|radial|({_COMPONENT_PREFIX}) ?[lrx]|[lr] (ppv|peak)"
    ),
)
# A lone letter may mean something else, as T may mean stemming. It counts as a direction only if
# the other two directions have columns too.
_DIRECTION_LETTERS = (("^[ty]$",), ("^[vz]$",), ("^[lx]$", "^r$"))

_UNDER_TRIGGER = RangeEnd(
    "below the instrument's trigger",
    r"^(nt|n t|nd|bdl|btl|nil)$|(no|not|non|t|un|under|sub) ?trig\w*|^below|not detected"
    r"|no (event|registr\w*|activ\w*)|sin registro|nicht ausgelost|non declenche|未触发",
    zero=True,
)
_OVER_RANGE = RangeEnd(
    "over the instrument's range",
    r"^(ol|ovr|over)$|over ?(range|load)\w*|off ?scale|clipp\w*|satur\w*|ubersteuert|超量程",
    adverse=True,
)

PPV = Role(
    "target",
    "peak particle velocity",
    (
        r"^((max|maximum|peak|measured|actual|observed|recorded) ?)*(ppv|vpp|p p v)"
        r"( ?(max|measured|actual|observed|recorded))?$",
        rf"{_lacking(VECTOR_SUM, _DIRECTION)}({_PARTICLE_VELOCITY})",
        rf"{_lacking(_DIRECTION)}({_PARTICLE_VELOCITY}|pvs|vector sum|resultante?|suma vectorial)",
        rf"{_lacking(_DIRECTION)}({_VIBRATION})",
        rf"{_PARTICLE_VELOCITY}|{_VIBRATION}"
        r"|^(v|peak|reading|amplitude|(geo|geophone|ground) peak)$",
    ),
    rf"{_NOT_A_READING}|detonation|vod|wind",
    _VELOCITY_UNITS,
    required=True,
    positive=True,
    sure=4,
    usual=(0.05, 500),
    floor=_UNDER_TRIGGER,
    ceiling=_OVER_RANGE,
    components=tuple(
        replace(role, names=(*role.names, *letters), sure=2)
        for role, letters in zip(DIRECTIONS, _DIRECTION_LETTERS, strict=True)
    ),
    # The last pattern matches any heading, so a reading is by default the largest component.
    meanings=(
        Role("vector sum", "the vector sum; most limits mean the largest component", (VECTOR_SUM,)),
        *DIRECTIONS,
        Role("largest", "the largest component, as most limits mean it", (r"\w+",)),
    ),
)
OVERPRESSURE = Role(
    "target",
    "air overpressure",
    (
        r"over ?pressure|air ?blast|aop|pspl|sobrepresion",
        rf"noise|sound|air|ruido|acoustic|{_MICROPHONE}",
    ),
    rf"{NOT_MEASURED}|freq\w*|time|deck\w*|temp\w*",
    ("dB", "Pa", "kPa", "psi"),
    required=True,
    positive=True,
    floor=replace(_UNDER_TRIGGER, zero=False),  # 0 dB is a microphone that was not plugged in
    ceiling=_OVER_RANGE,
)
FREQUENCY = Role(
    "frequency",
    "the reading's frequency",
    (r"freq\w*|frec\w*|zc|fft|hz|频率|主频|частота", r"\w+"),  # any other heading is a guess
    r"mic\w*|air\w*|sound|noise|sampl\w*|rate|natural|joints?|fractures?|filter",
    ("Hz",),
    sure=1,
)

# The shot

DISTANCE = Role(
    "distance",
    "distance from the blast",
    (rf"({_DISTANCE})\d?|odleglosc|avstand|расстояние|距离|爆心距", r"^(d|r|di|dis|range|offset)$"),
    r"scaled|escalada|escalonada|reducida|reduite|sd|scale|log|ln|burden|spacing|units?"
    r"|^(holes?|rows?|inter)(?! to (?!holes?|rows?))|between (holes|rows)"
    r"|vertical|fly ?rock|throw|比例",
    _LENGTH_UNITS,
    required=True,
    positive=True,
    sure=1,
    usual=(20, 5000),
    floor=RangeEnd("nearer", adverse=True),
)
CHARGE = Role(
    "charge",
    "charge per delay",
    (
        r"mcpd|mc[dw]|cme|[qwl] ?max|instantaneous|instantanee?a?|operante|unitaire|单段|单响"
        rf"|max\w* (.* )?{_PER_DELAY}",
        rf"mic|cpd|(max)?chargeperdelay|{_PER_DELAY}",
        rf"max\w* ({EXPLOSIVE})|({EXPLOSIVE}) (weight )?max\w*|^mc$",
        r"charges?|carga|carica|lade?menge|ladung|sarj|заряд\w*|药量|^([qw]d?|cw|neq|maxcharge)$",
        r"^explosi(ves?|vos?)( (weight|mass|wt))?$",
    ),
    rf"{NOT_MEASURED}|type|tipo|length|longitud|factor|specific|density|scaled|sqrt|root"
    r"|log|ln|diam\w*|time|interval|holes|number|in charge|units?"
    rf"|{_MICROPHONE}|{_lacking(DELAY)}(hole|taladro|totale?|tot|gesamt\w*|总)",
    _MASS_UNITS,
    required=True,
    positive=True,
    per_group=True,
    usual=(0.1, 1000),
    ceiling=RangeEnd("heavier", adverse=True),
    sure=3,
)
HOLES_PER_DELAY = Role(
    "holes per delay",
    "number of holes on one delay",
    (rf"(holes|taladros|furos|trous) (\w+ ){{0,3}}({DELAY})$",),
    rf"{EXPLOSIVE}|between|time|interval",
    units=("",),
)
_BLAST = r"blast(ing)?|shot|round|voladura|tronadura|disparo|tir|spreng(ung)?|desmonte|fogo|atim"
_ID_WORDS = r"no?|nr|nro|num|number|numero|id|ref|name|code|de|del|du|do|da"
BLAST = Role(
    "group",
    "blast",
    (
        rf"^(({_ID_WORDS}) )*({_BLAST}|взрыв\w*|炮次)( ?({_ID_WORDS}))*$",
        rf"^event( ({_ID_WORDS}))*$",
    ),
    text=True,
    sure=1,
)
_KIND = r"type|kind|class|category|tipo|typ|art|tipi|turu|тип|вид"
KIND_OF_BLAST = Role(
    "kind",
    "kind of blast",
    (
        rf"^({_BLAST}|firing|взрыв\w*) ?({_KIND})$",
        rf"^({_KIND}) ((of|de|del|du|do|da|di|der) )?({_BLAST}|volata|взрыв\w*)$",
        r"^爆破(类型|种类)$",
    ),
    text=True,
)

# Where the shot and the monitor are

LOCATION = Role(
    "location",
    "monitoring location",
    (
        r"(monitor\w*|seis\w*|measur\w*) (location|point|station|position|site)",
        r"location|station|building|structure|receptor|receiver|house|ubicacion|estacion|punto"
        r"|messort|messpunkt|messstelle|测点",
        r"monitor|seismograph|sismografo|geophone|sensor|instrument",
        r"^(point|loc|local|place)$",
    ),
    rf"{_DISTANCE}|blast|shot|type|serial|operator|ppv"
    r"|^(pit|face|hole|source) (location|point)|bench|banco|bancada|gradin|sohle",
    text=True,
    is_place=True,
    sure=3,
)
# Here a level is an elevation, as in surveying.
LEVEL = r"elev|elevation|level|lvl|rl|m ?rl|z|alt|altitude|cota|cote|kote|niveau|hohe|高程|标高"
DEPTH = r"depth|profundidade?|profondeur|tiefe|深度"
# The thickness of the rock above a tunnel
COVER = r"^((rock|depth of) )?cover( depth)?$|^(uberdeckung|埋深)$"
BARE_LEVEL_OR_DEPTH = Role(
    "level",
    "level",
    (
        rf"^((ground|reduced|bench|floor) )?({LEVEL})( coord\w*)?$",
        rf"^((blast|shot|round) )?({DEPTH})( of (blast|shot|round))?$|^overburden$",
    ),
    units=("m", "ft"),
    signed=True,
)
"""A heading of an elevation (first pattern) or a depth (second pattern) that names neither the shot
nor the monitor. In a quarry, such a depth may be the depth of the holes."""

_WORDS_BY_PLACE = {
    "shot": rf"{_BLAST}|source|src|взрыв\w*|爆源|爆心",
    "monitor": r"monitor\w*|mon|station|seis\w*|sismografo|geophone|geofono|sensor|instrument"
    r"|receptor|receiver|house|location|estacion|capteur|messpunkt|messort|测点",
}
_WORDS_BY_AXIS = {
    "easting": r"eastings?|east|e|x|este|leste|rechtswert|ost|lon|lng|long|longitude?",
    "northing": r"northings?|north|n|y|norte|nord|hochwert|lat|latitude?",
}
_FILLER_WORDS = r"(coord\w*|utm|grid|position|location|point|of|de|del|du|do|da|坐标) ?"


def _in_either_order(first: str, second: str, filler_words: str) -> str:
    """The pattern of a heading that has both patterns' words, and otherwise only filler words."""
    filler = rf" ?({filler_words})*"
    return rf"^{filler}(({first}){filler}({second})|({second}){filler}({first})){filler}$"


def _coordinate_role(place: str, axis: str) -> Role:
    """A role for headings such as `Shot easting` and `X coordinate of blast`."""
    pattern = _in_either_order(_WORDS_BY_PLACE[place], _WORDS_BY_AXIS[axis], _FILLER_WORDS)
    (other_axis,) = set(_WORDS_BY_AXIS) - {axis}
    return Role(
        f"{place}_{axis}",
        f"{place}'s {axis}",
        (pattern,),
        units=(*_LENGTH_UNITS, "°"),
        signed=True,
        partner=f"{place}_{other_axis}",
    )


COORDINATES = tuple(
    _coordinate_role(place, axis) for place in _WORDS_BY_PLACE for axis in _WORDS_BY_AXIS
)
_SHOT_OR_FACE = rf"{_WORDS_BY_PLACE['shot']}|face|tunnel|heading|stope"


def _height_role(name: str, place_words: str, height_words: str, *other_patterns: str) -> Role:
    """A role for the likes of `Shot RL` and `Level of monitor`, or `other_patterns`."""
    pattern = _in_either_order(place_words, height_words, rf"{_FILLER_WORDS}|(reduced|ground) ")
    label = name.replace("_", "'s ")
    any_heading = "|".join([pattern, *other_patterns])
    return Role(name, label, (any_heading,), units=_LENGTH_UNITS, signed=True)


HEIGHTS = (
    _height_role("shot_level", _SHOT_OR_FACE, LEVEL),
    _height_role("monitor_level", rf"{_WORDS_BY_PLACE['monitor']}|building|surface", LEVEL),
    _height_role(
        "shot_depth", r"tunnel|face", DEPTH, COVER, r"^depth below (ground|surface)( level)?$"
    ),
)


def is_of_airblast(unit: str) -> bool:
    """Whether a reading in this unit is an airblast rather than a vibration."""
    return kind_of(unit) in ("pressure", "sound level")


def measure_named(words: str) -> str | None:
    """`vector sum` or `largest` (component), if a limit's heading names one of those measures."""
    if mentions(words, VECTOR_SUM):
        return "vector sum"
    return "largest" if mentions(words, r"components?|pcpv") else None
