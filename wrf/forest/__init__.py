"""The weighted random forest: the published kind, the mixed kind, and their trees."""
