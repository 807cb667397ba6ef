from .declaration import blast_study as blast_study
from .layout import OVERPRESSURE as OVERPRESSURE
from .priors import AIRBLAST as AIRBLAST
from .priors import VIBRATION as VIBRATION
from .priors import Prior as Prior
from .without_records import new_site as new_site
