"""Understanding a user's sheet. `reading` lists the steps for records, and `planned` for plans."""
