"""The steps of reading a sheet that are particular to blasting."""
