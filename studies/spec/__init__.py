"""What a study declares, and what a user may set for a run."""

from studies.spec import tags
from wrf.saving.tags import register

register(tags.SHARED_TAGS, tags.SHARED_MIGRATIONS, tags.SHARED_RENAMED)
