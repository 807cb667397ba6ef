"""Figures in one style. Each function takes plain results and returns a figure."""
