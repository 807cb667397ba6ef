"""The Optuna studies: of a forest's settings, and of a swarm's search for tree weights."""
