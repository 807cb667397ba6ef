"""A plant's log against its requirements. Nothing heavy is imported here."""
