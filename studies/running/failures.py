"""Failures of disks, databases and servers, as messages that hold no password."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from optuna.exceptions import StorageInternalError
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from wrf.databases.urls import masked, without_passwords
from wrf.errors import InputError

_FAILURES = (OSError, sqlite3.Error, SQLAlchemyError, StorageInternalError)


@contextmanager
def explained(storage: str, tracking_uri: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as failure:
        from wrf.tracking.runs import MlflowException  # a run imports MLflow as late as it can

        failures = (*_FAILURES, MlflowException)
        if not isinstance(failure, failures):
            raise
        cause: BaseException = failure
        while isinstance(cause.__cause__, failures):
            cause = cause.__cause__
        if isinstance(cause, DBAPIError):
            cause = cause.orig or cause
        reason = without_passwords(str(cause).strip(), storage, tracking_uri).partition("\n")[0]
        raise InputError(
            f"Could not store the study: {reason.rstrip('.')}. Its trials go to {masked(storage)} "
            f"and its runs to {masked(tracking_uri)}. Nothing finished is lost: put this right, "
            "and the same command will resume."
        ) from None
