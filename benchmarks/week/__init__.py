"""Measures `plan`, `check` and the airblast bound on simulated sites."""
