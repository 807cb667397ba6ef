"""The backfill strength model, on simulated laboratories and on real tables."""
