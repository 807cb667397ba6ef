"""Which mixes to cast next. Nothing heavy is imported here."""
