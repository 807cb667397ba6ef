"""Which mixes a laboratory should cast next."""
