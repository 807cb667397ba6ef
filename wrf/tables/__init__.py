"""Tables as people keep them: CSV and workbooks, with titles, notes and local numbers."""

from wrf.tables.reading import read_table
from wrf.tables.writing import write_csv

__all__ = ["read_table", "write_csv"]
