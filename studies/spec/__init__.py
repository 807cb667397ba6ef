"""What a study declares, and what a user may set for a run."""

from studies.legacy import RETIRED_NAMES
from studies.spec import tags
from wrf.saving.tags import MIGRATIONS, register

# A tag is the name under which a class is stored in a file.
register(tags.SHARED_TAGS, tags.SHARED_RENAMED)
MIGRATIONS.update(RETIRED_NAMES)  # so that files from earlier releases still open
