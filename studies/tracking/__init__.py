"""What a study logs to MLflow."""
