"""The layout of a blasting sheet: its roles, and which other columns are results or inputs.

A `Role` is a meaning that a column can have. Its arguments are its name, its label in messages, its
patterns for headings, and a pattern that rules a heading out. No slow library is imported here.
"""

from studies.blasting.reading.headings import (
    BLAST,
    CHARGE,
    COORDINATES,
    DELAY,
    DIRECTIONS,
    DISTANCE,
    EXPLOSIVE,
    HEIGHTS,
    LOCATION,
    NOT_MEASURED,
    OVERPRESSURE,
    PPV,
    VECTOR_SUM,
)
from studies.records.layout import Layout, Role
from studies.records.sheet import ReadingRules

# Results of a blast, which are not known before it and so are never inputs

_SEISMOGRAPH_OUTPUT = Role(
    "seismograph",
    "the seismograph's record",
    (
        rf"ppv\w*|vpp|{VECTOR_SUM}|particle|vibration|freq\w*|frec\w*|zc|fft|accel\w*|acel\w*|pga"
        r"|displacement|disp|duration|fly ?rock|complaints?|damage|^f$|dominant|频率|主频"
        r"|desplazamiento|deslocamento|deplacement|reclam\w+|quejas?|plaintes?|beschwerden?"
        r"|kb ?f\w*|batter(y|ie)|bateria|sampl\w+ rate|record(ing)? (time|length)",
    ),
    r"joints?|fractures?|wave",
)
_IN_SEISMOGRAPH_UNITS = Role(
    "signal",
    "the seismograph's record",
    units=("mm/s", "cm/s", "µm/s", "in/s", "Hz", "dB", "dB(A)", "dB(C)"),
)
_OTHER_RESULTS = Role(
    "aftermath",
    "another result of the blast",
    (
        r"fragment\w*|frag|stuckigkeit|granulometri\w*|[pxd] ?(50|80)|oversize|boulders?"
        r"|(back|over|end|side) ?break\w*|sobre ?(excavacion|rotura|quiebre)|hors profil"
        r"|mehrausbruch|muck\w*|throw|heave|ultralancamento|proyeccion\w*|projections?|steinflug"
        r"|misfires?|fumes?|dust|half cast|dig (rate|time)|块度|大块率|飞石",
    ),
)

# The blast's design

_HOLES = Role("holes", "number of holes", (r"holes|^hole( nos?)?$|taladros|furos",), DELAY)
_TOTAL_CHARGE = Role("total", "total charge", (rf"total ({EXPLOSIVE})|carga total|^explosives?$",))
_DESIGN_WORDS = (
    r"(hole|charge|stemming) length|rows?|drill\w*"
    r"|burden|spacing|stem(ming)?|sub ?(drill\w*|grade)|deck(s|ing)?|(blast ?)?holes?"
    r"|(bench|face) height|depth|diam?|diameter|^delays?$|initiation"
    r"|(powder|charge) factor|specific charge|pf|explosives?|charge|volume|rock|geology|rqd|rmr|gsi"
    r"|elevation( difference)?|azimuth|^[bshtu] [bd]$|^[bsh]$"
    r"|taco|bordo|espaciamiento|taladros|diametro|profundidad|factor de carga|afastamento|furos"
    r"|espacamento|tampao|razao de carga|banquette|bourrage|trous|vorgabe|seitenabstand|besatz"
    r"|孔距|排距|孔深|孔数|孔径|总药量|高程差?"
)
# Each entry has a pattern for headings, and the reason given for leaving such a column out.
_NOT_INPUTS_BY_DEFAULT = (
    (NOT_MEASURED, "a prediction or a limit"),
    (r"^(blast|shot|firing) time( of \w+)?$", "a date or time"),
    (r"blaster|shot ?firer|spreng(berechtigte|meiste)\w*|boutefeu", "remarks"),
)


def _reading_rules() -> ReadingRules:
    from studies.blasting.reading.rules import BlastRules  # imported here, as it loads pandas

    return BlastRules()


LAYOUT = Layout(
    target=PPV,
    roles=(DISTANCE, CHARGE, LOCATION, *COORDINATES, *HEIGHTS),
    group=BLAST,
    outcomes=(
        PPV,
        OVERPRESSURE,
        *DIRECTIONS,
        _SEISMOGRAPH_OUTPUT,
        _IN_SEISMOGRAPH_UNITS,
        _OTHER_RESULTS,
    ),
    design=(_HOLES, _TOTAL_CHARGE),
    setting_words=_DESIGN_WORDS,
    never_inputs=_NOT_INPUTS_BY_DEFAULT,
    # Headings of a scaled distance, which is computed from the distance and the charge
    derived_words=r"sd|srsd|crsd|escalada|escalonada|reducida|reduite|比例距离",
    rules=_reading_rules,
)
