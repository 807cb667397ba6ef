"""Tables as people keep them: CSV and workbooks, with titles, notes and decimal commas."""

from wrf.tables.delimited import write_csv
from wrf.tables.reading import read_table

__all__ = ["read_table", "write_csv"]
