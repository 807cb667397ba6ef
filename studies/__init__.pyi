from .declaration import Study as Study
from .home import load as load
from .workflow.run import run as run
