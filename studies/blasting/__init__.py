"""What ground vibration and airblast share: the site model, limits and charges."""

from studies.blasting import tags
from wrf.saving.tags import register

register(tags.TAGS, tags.MIGRATIONS)
