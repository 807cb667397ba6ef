"""The one package that talks to MLflow."""

from wrf.tracking.session import mlflow_environment

with mlflow_environment():
    import mlflow  # noqa: F401  (imported here with telemetry off, which it reads on import)
