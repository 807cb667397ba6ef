"""What ground vibration and airblast share: the site model, limits and charges."""
