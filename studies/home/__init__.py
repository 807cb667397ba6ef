"""The home folder: finished studies on disk, and which of them answers."""
