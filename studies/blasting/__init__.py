"""What ground vibration and airblast share: the site model, limits and charges."""

import lazy_loader

from studies.blasting import tags
from wrf.saving.tags import register

register(tags.TAGS, tags.RENAMED)

# The names in __init__.pyi are imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
