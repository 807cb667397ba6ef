"""The one package that talks to MLflow."""

from wrf.tracking.session import our_environment

with our_environment():
    import mlflow  # noqa: F401  (it starts its telemetry as it is imported)
