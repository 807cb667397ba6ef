"""A table as the learners need it: text as numbers, standard scales, and splits by group."""
