"""The weighted random forest, and sets of trees."""
