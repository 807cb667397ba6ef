"""Measured readings against their limits, and against what the earlier blasts led us to expect."""
