"""Understanding a user's sheet. Start at `reading` for records, and `planned` for plans."""
