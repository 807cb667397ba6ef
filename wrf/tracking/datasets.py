"""The records of a study, as MLflow lists them beside a run."""

import json
from pathlib import Path

import pandas as pd
from mlflow import entities
from mlflow.types import ColSpec, Schema

Dataset = entities.DatasetInput


def describe_dataset(name: str, digest: str, table: pd.DataFrame, file: Path | None) -> Dataset:
    """The name, columns and size of `table`, and its `file` if it has one. No row is stored."""
    types = {str(k): "double" if v.kind == "f" else "string" for k, v in table.dtypes.items()}
    schema = Schema([ColSpec(kind, column) for column, kind in types.items()])
    dataset = entities.Dataset(
        name,
        digest,
        "local" if file else "code",
        json.dumps({"uri": str(file)} if file else {"tags": {}}),
        json.dumps({"mlflow_colspec": schema.to_dict()}),
        json.dumps({"num_rows": len(table), "num_elements": table.size}),
    )
    return Dataset(dataset, [entities.InputTag("mlflow.data.context", "training")])
