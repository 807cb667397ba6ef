"""What was decided about each column, for `inspect` and the report."""

import pandas as pd

from studies.records.model import Records


def column_table(records: Records) -> pd.DataFrame:
    schema = records.schema
    roles = {column: f"input: {role}" for role, column in schema.roles.items()}
    uses = {schema.target: "target"}
    for column in schema.inputs:
        uses[column] = roles.get(column, "input: text" if column in schema.text_inputs else "input")
    if schema.group:
        uses.setdefault(schema.group, "group: its rows stay on one side of every split")
    for column, reason in records.unused.items():
        uses.setdefault(column, f"not an input: {reason}")
    rows = [(column, schema.units.get(column, ""), use) for column, use in uses.items()]
    return pd.DataFrame(rows, columns=["column", "unit", "use"])
