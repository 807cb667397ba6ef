from . import metrics as metrics
from . import samplers as samplers
from . import weights as weights
from .errors import InputError as InputError
from .forest import WeightedForestRegressor as WeightedForestRegressor
from .stacking import StackedForestRegressor as StackedForestRegressor
from .tables import read_table as read_table
from .tuning import tune as tune
