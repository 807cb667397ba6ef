"""Which mix to use: for one set of requirements, or for a list of stopes."""
