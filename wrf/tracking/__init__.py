"""The one package that talks to MLflow."""

from wrf.tracking.session import mlflow_environment

with mlflow_environment():
    import mlflow  # noqa: F401  (MLflow reads its telemetry setting on import, so it is off here)
