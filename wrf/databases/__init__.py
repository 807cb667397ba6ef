"""What Optuna's and MLflow's databases share: their URLs, and checks of a SQLite file."""
