"""Models and records on disk: a zip file of a JSON manifest and NumPy arrays, with no pickle.

In the manifest, None, booleans, text, finite numbers and lists stand for themselves. An instance of
a class that has a tag (a fixed name, see `wrf.saving.tags`) is `{"tag": ..., "state": {...}}`. Any
other value is a JSON object whose one key names its type, such as `{"tuple": [...]}`.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wrf.errors import InputError
from wrf.identity import FORMAT, check_format
from wrf.saving import legacy
from wrf.saving.tags import restored, state_of, tag_of

Node = None | bool | int | float | str | list["Node"] | dict[str, "Node"]
"""A JSON value in the manifest."""
Attach = Callable[[bytes, str], str]
"""Adds a file to the zip, given its content and its suffix, and returns its name."""
Fetch = Callable[[str], bytes]
"""Returns the content of a stored file, given its name."""

_MIN_ROWS_FOR_TRIANGLE = 30
"""A symmetric matrix with at least this many rows is stored as its lower triangle."""
_MANIFEST = "manifest.json"
_COMPRESSION_LEVEL = 3
"""This level shrinks trees to a quarter. Higher ones take twice as long, to save a tenth more."""
_CORRUPT_FILE_ERRORS = (  # Those of reading the zip, then those of decoding its content.
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error),
    *(ValueError, LookupError, TypeError, AttributeError, RuntimeError),
)


def save_model(model: object, file: Path | io.BytesIO) -> None:
    """Write `model`, or any other value made of tagged classes, to `file`."""
    with zipfile.ZipFile(file, "w") as archive:

        def store(name: str, content: bytes | str) -> None:
            undated = zipfile.ZipInfo(name)  # so that equal models give equal files
            archive.writestr(undated, content, zipfile.ZIP_DEFLATED, _COMPRESSION_LEVEL)

        def attach(content: bytes, suffix: str) -> str:
            name = f"{len(archive.filelist)}{suffix}"
            store(name, content)
            return name

        store(_MANIFEST, json.dumps(_encode(model, attach), allow_nan=False))
        # In the archive's comment, the format's version can be read before anything is unpacked.
        archive.comment = str(FORMAT).encode()


def load_model(path: Path) -> Any:
    """What was saved at `path`, by this release or an earlier one."""
    try:
        with zipfile.ZipFile(path) as archive:
            version = int(archive.comment)
            check_format(version, "The saved model")
            if version == 1:
                return legacy.load_format_1(archive)
            return _decode(json.loads(archive.read(_MANIFEST)), archive.read)
    except InputError:
        raise
    except _CORRUPT_FILE_ERRORS as error:
        raise InputError(
            f"{path} is missing or damaged. Run the study's command again, which rebuilds it."
        ) from error


def _encode(value: Any, attach: Attach) -> Node:
    def encode_all(values: Any) -> list[Node]:
        return [_encode(item, attach) for item in values]

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if tag := tag_of(type(value)):
        state = {name: _encode(item, attach) for name, item in state_of(value).items()}
        return {"tag": tag, "state": state}
    if isinstance(value, list):
        return encode_all(value)
    if isinstance(value, tuple):
        return {"tuple": encode_all(value)}
    if isinstance(value, dict):
        return {"dict": [encode_all(value.keys()), encode_all(value.values())]}
    if isinstance(value, pd.DataFrame):
        columns = [column.to_numpy() for _, column in value.items()]
        return {"table": encode_all([list(value.columns), columns, value.index.to_numpy()])}
    if isinstance(value, pd.Series):
        return {"series": encode_all([value.to_numpy(), value.index.to_numpy(), value.name])}
    if isinstance(value, np.ndarray) and value.dtype == object:
        # An empty cell, whether NaN or None, is stored as null and loaded as NaN.
        cells = [None if cell is np.nan else cell for cell in value.flat]
        return {"cells": [encode_all(cells), encode_all(value.shape)]}
    if isinstance(value, np.ndarray) and _is_large_and_symmetric(value):
        return {"symmetric": _encode(np.tril(value), attach)}  # its zeros take no room in a zip
    if isinstance(value, np.ndarray):
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return {"array": attach(file.getvalue(), ".npy")}
    if type(value).__module__.startswith("sklearn."):
        return {"scikit-learn": attach(_dump_estimator(value), ".skops")}
    raise InputError(
        f"Cannot save a {type(value).__qualname__}. If the class is your own, give it a tag by "
        'writing @studies.stored("a-name") above it.'
    )


def _decode(node: Any, fetch: Fetch) -> Any:
    def decode_all(nodes: list[Node]) -> list[Any]:
        return [_decode(item, fetch) for item in nodes]

    match node:
        case list():
            return decode_all(node)
        case {"tag": tag, "state": state}:
            return restored(tag, {name: _decode(item, fetch) for name, item in state.items()})
        case {"number": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(decode_all(items))
        case {"dict": [keys, values]}:
            return dict(zip(decode_all(keys), decode_all(values), strict=True))
        case {"table": parts}:
            names, columns, index = decode_all(parts)
            series = [pd.Series(column, index, dtype=column.dtype) for column in columns]
            return pd.DataFrame(dict(zip(names, series, strict=True)), index)
        case {"series": parts}:
            values, index, name = decode_all(parts)
            return pd.Series(values, index, dtype=values.dtype, name=name)
        case {"cells": [cells, shape]}:
            cell_values = (np.nan if cell is None else cell for cell in decode_all(cells))
            return np.fromiter(cell_values, dtype=object).reshape(shape)
        case {"symmetric": triangle}:
            lower = _decode(triangle, fetch)
            return lower + np.tril(lower, -1).T
        case {"array": name}:
            return np.load(io.BytesIO(fetch(name)), allow_pickle=False)
        case {"scikit-learn": name}:
            return _load_estimator(fetch(name))
        case dict():
            raise ValueError(f"unknown entry {sorted(node)}")
    return node


def _is_large_and_symmetric(array: np.ndarray) -> bool:
    is_large = array.ndim == 2 and array.dtype == float and len(array) >= _MIN_ROWS_FOR_TRIANGLE
    return is_large and np.array_equal(array, array.T)


def _dump_estimator(estimator: object) -> bytes:
    import skops.io

    content = skops.io.dumps(estimator)
    _vetted_types(content)  # refuse now what could not be loaded later
    return content


def _load_estimator(content: bytes) -> object:
    import skops.io

    return skops.io.loads(content, trusted=_vetted_types(content))


def _vetted_types(content: bytes) -> list[str]:
    """The types in a dump that skops does not trust. Raises unless all are known to be data."""
    import skops.io

    from wrf.sklearn_internals import SAFE_TO_LOAD

    data_only_types = {"numpy.dtype", *SAFE_TO_LOAD}
    names = skops.io.get_untrusted_types(data=content)
    if untrusted := [name for name in names if name not in data_only_types]:
        raise InputError(f"The estimator holds {untrusted[0]}, which we do not load.")
    return names
