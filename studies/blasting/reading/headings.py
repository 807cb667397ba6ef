"""The words for a level and a depth. Nothing heavy is imported here."""

from dataclasses import replace

from studies.records.layout import Layout, RangeEnd, Role
from studies.records.sheet import ReadingRules
from studies.records.units import kind_of
from studies.records.vocabulary import mentions

LEVEL = r"elev|elevation|level|lvl|rl|m ?rl|z|alt|altitude|cota|cote|kote|niveau|hohe|高程|标高"
DEPTH = r"depth|profundidade?|profondeur|tiefe|深度"
COVER = r"^((rock|depth of) )?cover( depth)?$|^(uberdeckung|埋深)$"
LEVEL_ALONE = Role(
    "level",
    "level",
    (
        rf"^((ground|reduced|bench|floor) )?({LEVEL})( coord\w*)?$",
        rf"^((blast|shot|round) )?({DEPTH})( of (blast|shot|round))?$|^overburden$",
    ),
    units=("m", "ft"),
    signed=True,
)
"""It does not say whose it is. In a quarry, a blast's depth is that of its holes."""


_VELOCITIES = ("mm/s", "cm/s", "m/s", "µm/s", "in/s")
_LENGTHS = ("m", "km", "ft", "yd", "mi")
_MASSES = ("kg", "g", "t", "lb")
_DELAY = r"delay|8 ?ms|retardo|espera|retard|ritardo|zund\w*stufe|gecikme\w*|замедлени\w+"
_EXPLOSIVE = r"charges?|explosives?|carga|explosivos?|carica|lade?menge|sarj|заряд\w*|药量"
_PER_DELAY = rf"({_EXPLOSIVE}|q|w|kgs?|lbs?|pounds|weight|wt|mass|^(max )?per) (.* )?({_DELAY})"
_DISTANCE = r"dist|distance|distancia|distanza|distanz|abstand|entf|entfernung|mesafe|uzaklik|jarak"
_SUM = r"pvs|vs|vector|vectorial|resultante?|sum|suma|svp|vr|ppvr"
_NOT_MEASURED = r"usbm|trigger\w*|(target|design) ppv"
_NOT_A_READING = (
    rf"{_NOT_MEASURED}|freq\w*|frec\w*|time|date|log|ln|scaled|k|units?|air|accel\w*|disp\w*|wave"
)
_MICROPHONE = r"microphone|micl|mic (peak|l|pa|psi|pspl|pressure)"
_PARTICLE = r"ppv|vpp|particle ?vel\w*|velocidad.* particulas?|振速|振动速度"
_VIBRATION = (
    r"vib|vibrations?|vibracion|vibracao|tremor|velocity|velocidade?|vitesse|velocita|v ?max"
    r"|schwinggeschwindigkeit|erschutterung|titresim|parcacik hizi|скорость"
)
_SPEED = r"ppv|vpp|v|peak|vel|velocity|velocidade?|vitesse"
_DIRECTION = r"trans?|transvers\w*|vert|vertical|long|longitudinal|radial|[tvlrxyz]"


def _but(*words: str) -> str:
    """The start of a pattern for headings that have none of the words."""
    return rf"^(?!.*\b({'|'.join(words)})\b).*"


def _component(name: str, words: str) -> Role:
    return Role(name, f"the {name} component", (words,), _NOT_A_READING, _VELOCITIES)


_DIRECTIONS = (
    _component("transverse", rf"trans?|transvers\w*|({_SPEED}) ?[ty]|t (ppv|peak)"),
    _component("vertical", rf"vert|vertical|({_SPEED}) ?[vz]|v (ppv|peak)"),
    _component("longitudinal", rf"long|longitudinal|radial|({_SPEED}) ?[lrx]|[lr] (ppv|peak)"),
)
# A letter alone, such as T for stemming, is a direction only when the other two are there.
_LETTERS = (("^[ty]$",), ("^[vz]$",), ("^[lx]$", "^r$"))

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
        rf"{_but(_SUM, _DIRECTION)}({_PARTICLE})",
        rf"{_but(_DIRECTION)}({_PARTICLE}|pvs|vector sum|resultante?|suma vectorial)",
        rf"{_but(_DIRECTION)}({_VIBRATION})",
        rf"{_PARTICLE}|{_VIBRATION}|^(v|peak|reading|amplitude|(geo|geophone|ground) peak)$",
    ),
    rf"{_NOT_A_READING}|detonation|vod|wind",
    _VELOCITIES,
    required=True,
    positive=True,
    sure=4,
    usual=(0.05, 500),
    floor=_UNDER_TRIGGER,
    ceiling=_OVER_RANGE,
    components=tuple(
        replace(role, names=(*role.names, *letters), sure=2)
        for role, letters in zip(_DIRECTIONS, _LETTERS, strict=True)
    ),
    meanings=(
        Role("vector sum", "the vector sum; most limits mean the largest component", (_SUM,)),
        *_DIRECTIONS,
        Role("largest", "the largest component, as most limits mean it", (r"\w+",)),
    ),
)
DISTANCE = Role(
    "distance",
    "distance from the blast",
    (rf"({_DISTANCE})\d?|odleglosc|avstand|расстояние|距离|爆心距", r"^(d|r|di|dis|range|offset)$"),
    r"scaled|escalada|escalonada|reducida|reduite|sd|scale|log|ln|burden|spacing|units?"
    r"|^(holes?|rows?|inter)(?! to (?!holes?|rows?))|between (holes|rows)"
    r"|vertical|fly ?rock|throw|比例",
    _LENGTHS,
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
        rf"max\w* ({_EXPLOSIVE})|({_EXPLOSIVE}) (weight )?max\w*|^mc$",
        r"charges?|carga|carica|lade?menge|ladung|sarj|заряд\w*|药量|^([qw]d?|cw|neq|maxcharge)$",
        r"^explosi(ves?|vos?)( (weight|mass|wt))?$",
    ),
    rf"{_NOT_MEASURED}|type|tipo|length|longitud|factor|specific|density|scaled|sqrt|root"
    r"|log|ln|diam\w*|time|interval|holes|number|in charge|units?"
    rf"|{_MICROPHONE}|{_but(_DELAY)}(hole|taladro|totale?|tot|gesamt\w*|总)",
    _MASSES,
    required=True,
    positive=True,
    per_group=True,
    usual=(0.1, 1000),
    ceiling=RangeEnd("heavier", adverse=True),
    sure=3,
)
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
    spread=True,
    sure=3,
)
_BLAST = r"blast(ing)?|shot|round|voladura|tronadura|disparo|tir|spreng(ung)?|desmonte|fogo|atim"
_NUMBER = r"no?|nr|nro|num|number|numero|id|ref|name|code|de|del|du|do|da"
BLAST = Role(
    "group",
    "blast",
    (rf"^(({_NUMBER}) )*({_BLAST}|взрыв\w*|炮次)( ?({_NUMBER}))*$", rf"^event( ({_NUMBER}))*$"),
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
_PLACES = {
    "shot": rf"{_BLAST}|source|src|взрыв\w*|爆源|爆心",
    "monitor": r"monitor\w*|mon|station|seis\w*|sismografo|geophone|geofono|sensor|instrument"
    r"|receptor|receiver|house|location|estacion|capteur|messpunkt|messort|测点",
}
_AXES = {
    "easting": r"eastings?|east|e|x|este|leste|rechtswert|ost|lon|lng|long|longitude?",
    "northing": r"northings?|north|n|y|norte|nord|hochwert|lat|latitude?",
}
_COORDINATE_WORDS = r"(coord\w*|utm|grid|position|location|point|of|de|del|du|do|da|坐标) ?"


def _coordinate(place: str, axis: str) -> Role:
    """A role for headings such as `Shot easting` and `X coordinate of blast`."""
    either_order = ((_PLACES[place], _AXES[axis]), (_AXES[axis], _PLACES[place]))
    filler = rf" ?({_COORDINATE_WORDS})*"
    names = "|".join(rf"^{filler}({one}){filler}({two}){filler}$" for one, two in either_order)
    (other,) = set(_AXES) - {axis}
    return Role(
        f"{place}_{axis}",
        f"{place}'s {axis}",
        (names,),
        units=(*_LENGTHS, "°"),
        signed=True,
        partner=f"{place}_{other}",
    )


COORDINATES = tuple(_coordinate(place, axis) for place in _PLACES for axis in _AXES)
_FACE = rf"{_PLACES['shot']}|face|tunnel|heading|stope"


def _height(name: str, place: str, words: str, *alone: str) -> Role:
    """A role for headings such as `Shot RL` and `Level of monitor`."""
    filler = rf" ?({_COORDINATE_WORDS}|(reduced|ground) )*"
    either_order = ((place, words), (words, place))
    names = [rf"^{filler}({one}){filler}({two}){filler}$" for one, two in either_order]
    label = name.replace("_", "'s ")
    return Role(name, label, ("|".join([*names, *alone]),), units=_LENGTHS, signed=True)


HEIGHTS = (
    _height("shot_level", _FACE, LEVEL),
    _height("monitor_level", rf"{_PLACES['monitor']}|building|surface", LEVEL),
    _height(
        "shot_depth",
        r"tunnel|face",
        DEPTH,
        COVER,
        r"^depth below (ground|surface)( level)?$",
    ),
)
OVERPRESSURE = Role(
    "target",
    "air overpressure",
    (
        r"over ?pressure|air ?blast|aop|pspl|sobrepresion",
        rf"noise|sound|air|ruido|acoustic|{_MICROPHONE}",
    ),
    rf"{_NOT_MEASURED}|freq\w*|time|deck\w*|temp\w*",
    ("dB", "Pa", "kPa", "psi"),
    required=True,
    positive=True,
    floor=replace(_UNDER_TRIGGER, zero=False),  # 0 dB is a microphone that was not plugged in
    ceiling=_OVER_RANGE,
)
_SEISMOGRAPH = Role(
    "seismograph",
    "the seismograph's record",
    (
        rf"ppv\w*|vpp|{_SUM}|particle|vibration|freq\w*|frec\w*|zc|fft|accel\w*|acel\w*|pga"
        r"|displacement|disp|duration|fly ?rock|complaints?|damage|^f$|dominant|频率|主频"
        r"|desplazamiento|deslocamento|deplacement|reclam\w+|quejas?|plaintes?|beschwerden?"
        r"|kb ?f\w*|batter(y|ie)|bateria|sampl\w+ rate|record(ing)? (time|length)",
    ),
    r"joints?|fractures?|wave",
)
_BY_UNIT = Role(
    "signal",
    "the seismograph's record",
    units=("mm/s", "cm/s", "µm/s", "in/s", "Hz", "dB", "dB(A)", "dB(C)"),
)
_AFTERMATH = Role(
    "aftermath",
    "another result of the blast",
    (
        r"fragment\w*|frag|stuckigkeit|granulometri\w*|[pxd] ?(50|80)|oversize|boulders?"
        r"|(back|over|end|side) ?break\w*|sobre ?(excavacion|rotura|quiebre)|hors profil"
        r"|mehrausbruch|muck\w*|throw|heave|ultralancamento|proyeccion\w*|projections?|steinflug"
        r"|misfires?|fumes?|dust|half cast|dig (rate|time)|块度|大块率|飞石",
    ),
)
_HOLES = Role("holes", "number of holes", (r"holes|^hole( nos?)?$|taladros|furos",), _DELAY)
HOLES_PER_DELAY = Role(
    "holes per delay",
    "number of holes on one delay",
    (rf"(holes|taladros|furos|trous) (\w+ ){{0,3}}({_DELAY})$",),
    rf"{_EXPLOSIVE}|between|time|interval",
    units=("",),
)
_TOTAL = Role("total", "total charge", (rf"total ({_EXPLOSIVE})|carga total|^explosives?$",))
_SETTINGS = (
    r"(hole|charge|stemming) length|rows?|drill\w*"
    r"|burden|spacing|stem(ming)?|sub ?(drill\w*|grade)|deck(s|ing)?|(blast ?)?holes?"
    r"|(bench|face) height|depth|diam?|diameter|^delays?$|initiation"
    r"|(powder|charge) factor|specific charge|pf|explosives?|charge|volume|rock|geology|rqd|rmr|gsi"
    r"|elevation( difference)?|azimuth|^[bshtu] [bd]$|^[bsh]$"
    r"|taco|bordo|espaciamiento|taladros|diametro|profundidad|factor de carga|afastamento|furos"
    r"|espacamento|tampao|razao de carga|banquette|bourrage|trous|vorgabe|seitenabstand|besatz"
    r"|孔距|排距|孔深|孔数|孔径|总药量|高程差?"
)
_NEVER_INPUTS = (
    (_NOT_MEASURED, "a prediction or a limit"),
    (r"^(blast|shot|firing) time( of \w+)?$", "a date or time"),
    (r"blaster|shot ?firer|spreng(berechtigte|meiste)\w*|boutefeu", "remarks"),
)


def is_of_airblast(unit: str) -> bool:
    return kind_of(unit) in ("pressure", "sound level")


def measure_named(words: str) -> str | None:
    """`vector sum` or `largest`, if a limit's heading says which it is for."""
    if mentions(words, _SUM):
        return "vector sum"
    return "largest" if mentions(words, r"components?|pcpv") else None


def _rules() -> ReadingRules:
    from studies.blasting.reading.rules import BlastRules

    return BlastRules(PPV, OVERPRESSURE, DISTANCE, LOCATION, CHARGE, HOLES_PER_DELAY)


LAYOUT = Layout(
    target=PPV,
    roles=(DISTANCE, CHARGE, LOCATION, *COORDINATES, *HEIGHTS),
    group=BLAST,
    outcomes=(PPV, OVERPRESSURE, *_DIRECTIONS, _SEISMOGRAPH, _BY_UNIT, _AFTERMATH),
    design=(_HOLES, _TOTAL),
    quantities=_SETTINGS,
    never_inputs=_NEVER_INPUTS,
    derived=r"sd|srsd|crsd|escalada|escalonada|reducida|reduite|比例距离",
    rules=_rules,
)
