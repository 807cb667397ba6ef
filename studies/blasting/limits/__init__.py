"""Limits on vibration and airblast: numbers, standards and tables. A site's permit governs."""
