"""The words that backfill laboratories use in their headings, as regular expressions.

A `Role` is a meaning that a column can have. Its arguments are a name, a label for messages, the
patterns that name it (surest first), a pattern that rules a heading out, and its possible units.
Nothing heavy is imported here, so that --help stays quick.
"""

from studies.records.layout import RangeEnd, Role

AGE_COLUMN = "Age (days)"
"""The column that is added when ages come from dates, or from the headings of a wide sheet."""
SPECIMEN_TYPE = "Specimen type"
"""The column that is added to keep cubes and cylinders, or soaked and dry specimens, apart."""

BINDER_WORDS = (
    r"binder|cement|opc|cemento|cimento|ciment|liant|zement|aglomerante|baglayici|цемент\w*|水泥"
)
_NO_BINDER_PART_BEFORE = r"^(?:(?!slag|ggbf?s|ash\b|lime|gypsum|silica|replace|substitut).)*"
"""Keeps `Slag (% of binder)` and `Slag cement` from matching the binder's two surest patterns."""
_MIX = r"mix|mixture|recipe|recette|rezeptur|mezcla|melange|mistura|mischung"
_IDENTIFIER = r"no?|nr|num|number|numero|id|ref|name|code|design|de"
"""Words for an identifier, as in `Mix no` or `Batch ID`."""
TARGET_STRENGTH = r"(target|design|specified) (\d+ ?(d|days?) )?(ucs|strength)"
"""Words for the strength that a mix was designed to reach."""
REQUIRED = (
    r"required|requirement|reqd?|target|design|specified|spec|specification|criteri\w*|limite?"
    r"|requerid[ao]|requise?|exigid[ao]|exigee?|especificad[ao]|diseno|objetivo|soll\w*|设计|要求"
)
"""Words that mark a heading as a requirement rather than a result."""

BINDER_PARTS = (
    r"cement|opc|slag|ggbf?s|bfs|(fly ?)?ash|pfa|lime|gypsum|silica fume|metakaolin|pozzolan\w*"
    r"|escoria|laitier|huttensand|cenizas?|cinzas?|cendres?|flugasche|矿渣|矿粉|粉煤灰"
)
"""The materials of which a binder may be blended."""
ADDITIVES = (
    r"admixtures?|additives?|fib(er|re)s?|\w*plastici[sz]ers?|retarders?|accelerators?|activators?"
    r"|reducers?|polymers?|flocculants?|sand|aggregate|treatment|aditivos?|adjuvants?|fibras?"
    r"|zusatz\w*|外加剂|纤维"
)
"""Words for what a mix may have besides tailings, water and binder."""
PROPERTIES = (
    r"grade|class|strength|fineness|blaine|price|cost|density|gravity|moisture|lot|date|ucs"
)
"""Words that make a heading describe an ingredient, rather than give its amount."""
INGREDIENTS = (
    r"water|w [cb]|binder|cement|opc|slag|ggbf?s|fly ?ash|lime|admixture|\w*plastici[sz]er"
)
"""Words that make a column part of the recipe. `w c` is the ratio of water to cement."""
KINDS = r"grade|type|class|strength|fineness|blaine"
"""Words that make a heading say which kind of an ingredient was used, rather than how much."""
MATERIALS = r"tailings?|relaves?|mine|site|source|material|ore|type|tipo|blend|binder"
"""Words that mark a column as being about a material, such as the tailings or the binder."""
TREATMENTS = (
    r"accelerat\w*|steam\w*|autoclav\w*|oven|heat(ed)?|(hot|warm) (cur\w*|bath|room|box)|dried"
    r"|[3-9]\d ?(deg )?c|under (load|pressure|stress)|consolidated|admixtures?|additives?|activator"
    r"|fib(er|re)s|\w*plastici[sz]er|(added|extra|with) (slag|cement|binder|lime|fly ?ash)"
)
"""Remarks that suggest a specimen was made or cured in a way that adds strength."""
SPECIMEN_SIZES = r"diameter|dia|diametro|diametre|durchmesser|height|ht|altura|hauteur|hohe|[hl] d"
"""Words for a specimen's dimensions. `h d` and `l d` are its height over its diameter."""
SPECIMEN_SHAPES = {
    "cube": r"cubes?|cubos?|cubic[oa]?|wurfel\w*|立方体",
    "cylinder": r"cyl|cylinders?|cilindr[oi]s?|cylindres?|zylinder\w*|圆柱体?",
    "core": r"cores?|testigos?|carottes?|bohrkern\w*",
    "prism": r"prism[ae]?s?|beams?",
}
DUPLICATES = r"dupe?|duplicates?|duplicad[oa]|triplicates?|rep|replicates?|repeats?"
"""Words for a further specimen of the same mix and age."""
SPECIMENS = (
    r"cyl|cylinders?|specimens?|spec|samples?|cubes?|cores?|tests?|breaks?|results?"
    r"|probetas?|cilindros?|muestras?|cp|corpo de prova|eprouvettes?|provino|probe|prufkorper"
    rf"|wurfel|numune|образец|试[件样块]|{DUPLICATES}"
)
"""Words for one specimen or its test, as in `Cyl 2` or `Break 1`."""
LOADS = r"loads?|forces?|cargas?|charge de rupture|bruch(last|kraft)|荷载|kn|lbf|kgf"
"""Words for the force at which a specimen broke."""
MEANS = r"avg?|ave|average|mean|promedio|medi[ao]|moy|moyenne|mittel\w*|ortalama|средн\w+|平均值?"
OTHER_STATISTICS = (
    r"sd|std\w*|st ?dev\w*|standard ?(dev\w*|error|abweichung)|dev|deviation"
    r"|desv\w*|ecart( type)?|cv|cov|variance|range"
    r"|median|min|minimum|count|nb|anzahl|标准差|^(n|max|maximum)$|(no|number) of"
)
"""Words for a summary of specimens other than their mean."""
AGE_WORDS = r"age|edad|idade|(pruf)?alter|龄期"
DAYS_IN_PERIOD = {
    r"semanas?|semaines?|wochen?": 7.0,
    r"mo|mos|months?|mes|meses|mois|monat\w*": 30.0,
    r"y|yrs?|years?|anos?|ans?|jahr\w*": 365.0,
}
"""Words for a period that is not among the known units → its length in days."""
CASTING = (
    r"cast\w*|pour\w*|batch\w*|made|mix\w*|mou?ld\w*|prep\w*|sampled|sampling|herstell\w*|vaciado"
    r"|colado|elaboracion|muestreo|fabrica\w*|coulage|confection|getto|изготовлени\w|成型|浇筑"
)
"""Words that mark a date as the day of casting."""
TESTING = (
    r"test\w*|break\w*|broken|crush\w*|pruf\w*|ensayo|ensaio|rotura|ruptura|essai|ecrasement"
    r"|prova|испытани\w|试验|测试"
)
"""Words that mark a date as the day of the test."""

STRENGTH = Role(
    "target",
    "compressive strength",
    (
        r"ucs\d*d?|compressive|compresion|compressao|compression|druckfestigkeit|抗压强度",
        r"strength|resistencia|resistance|rcs|rcu|强度|resistenza|прочность|dayanim\w*|kuat tekan",
        r"^(qu|fc|f c|fcu|fcm|cs|sigma c|σ ?c)( ?\d+ ?(d|days?)?)?$",
        r"(peak|failure|max\w*) stress",
    ),
    rf"{TARGET_STRENGTH}|tensile|flexural|shear|cement strength"
    r"|grade|class|log|ln|std|sd|age|units?",
    ("MPa", "kPa", "Pa", "psi", "ksi", "kgf/cm²"),
    required=True,
    has_replicates=True,
    sure=2,  # A heading that only a later pattern matches is reported as a guess.
    usual=(0.02, 150),  # The range of a column's median, in MPa.
    floor=RangeEnd(  # How a cell says that its specimen was under the measurable range.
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
    is_stage=True,  # The specimens of one mix differ in age by design.
    levels=(28, 1, 2, 3, 7, 14, 21, 56, 60, 90, 91, 112, 120, 180, 360, 365),
)
BINDER = Role(
    "binder",
    "binder content or ratio",
    (
        rf"(?!.*(cement|opc) (in|of) binder){_NO_BINDER_PART_BEFORE}\bbinder|bindemittel"
        r"|^(ctr|tcr|c t|t c|bw|b t|c s)( ratio)?$|灰砂比"
        rf"|({BINDER_WORDS}) (to )?(tailings?|sand|relaves?)"
        rf"|(tailings?|sand) (to )?({BINDER_WORDS})",
        rf"(?!.*(replace|substitut)){_NO_BINDER_PART_BEFORE}\b({BINDER_WORDS})|水泥",
        BINDER_WORDS,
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
        rf"^(({_IDENTIFIER}) )*({_MIX})( ({_IDENTIFIER}))*$",
        rf"^batch( ({_IDENTIFIER}))*$",
        r"^pour (id|ref|code)$",  # Not `Pour no`: the numbers may start again in each stope.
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
