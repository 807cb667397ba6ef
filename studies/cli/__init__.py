"""The command line that all studies share. Heavy imports wait until a command runs."""
