"""The site model on real and simulated sites."""
