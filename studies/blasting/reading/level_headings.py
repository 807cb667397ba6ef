"""The words for a level and a depth. Nothing heavy is imported here."""

from studies.records.layout import Role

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
