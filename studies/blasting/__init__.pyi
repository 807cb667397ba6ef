from .declaration import blast_study as blast_study
from .model.priors import AIRBLAST as AIRBLAST
from .model.priors import VIBRATION as VIBRATION
from .model.priors import Prior as Prior
from .predictor import new_site as new_site
from .reading.headings import OVERPRESSURE as OVERPRESSURE
