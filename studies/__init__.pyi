from .running.steps import run as run
from .spec.study import Study as Study
from .store.home import load as load
