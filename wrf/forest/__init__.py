"""The forests: the published weighted forest, the mixed one, the stacked one, and their parts."""
