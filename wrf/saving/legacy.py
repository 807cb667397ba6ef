"""Reads format 1: the dumps that release 0.1.0 wrote with the library skops.

A dump is parsed as data, so none of the classes that it names has to exist.
"""

import io
import json
from typing import Any
from zipfile import ZipFile

import numpy as np

from wrf.errors import InputError
from wrf.saving.tags import restored

_TAGS_BY_CLASS = {
    "wrf.bounds.ConformalBound": "conformal-bound",
    "wrf.domain.Domain": "domain",
    "wrf.encoding.Encoder": "encoder",
    "wrf.forest.WeightedForestRegressor": "weighted-forest",
    "wrf.least_squares.Line": "line",
    "wrf.least_squares.Uncertainty": "line-uncertainty",
    "wrf.stacking.blend.Blend": "stack-blend",
    "wrf.stacking.cells.Cells": "stack-cells",
    "wrf.stacking.curves.Curves": "stack-curves",
    "wrf.stacking.estimator.StackedForestRegressor": "stack",
    "wrf.stacking.forest.Forest": "stack-forest",
    "wrf.stacking.inputs.InputScale": "stack-inputs",
    "wrf.stacking.inputs.Logs": "stack-logged",
    "wrf.stacking.kernel.Kernel": "stack-kernel",
    "wrf.stacking.linear.Line": "stack-ridge",
    "wrf.stacking.members.Member": "stack-member",
    "wrf.stacking.process.Posterior": "stack-posterior",
    "wrf.stacking.process.Process": "stack-process",
    "wrf.stacking.standard.Standard": "stack-standardiser",
    "wrf.stacking.target.TargetScale": "stack-target",
    "wrf.trees.Trees": "trees",
}
"""A class's import path in format 1 → its tag, the fixed name under which it is stored today."""


def load_format_1(archive: ZipFile) -> Any:
    """The object that an open file of format 1 holds."""
    return _decode(json.loads(archive.read("schema.json")), archive)


def _decode(node: dict[str, Any], archive: ZipFile) -> Any:
    def decode_all(nodes: Any) -> list[Any]:
        return [_decode(item, archive) for item in nodes]

    class_path = f"{node['__module__']}.{node['__class__']}"
    match node:
        case {"__loader__": "JsonNode", "content": text}:
            return json.loads(text)
        case {"__loader__": "ListNode", "content": items}:
            return decode_all(items)
        case {"__loader__": "TupleNode", "content": items}:
            return tuple(decode_all(items))
        case {"__loader__": "DictNode", "content": entries}:
            return dict(zip(entries, decode_all(entries.values()), strict=True))
        case {"__loader__": "NdArrayNode", "type": "numpy", "file": file}:
            array = np.load(io.BytesIO(archive.read(file)), allow_pickle=False)
            return array if class_path == "numpy.ndarray" else array.item()
        case {"__loader__": "NdArrayNode", "content": cells}:
            return np.array(decode_all(cells), dtype=object)
        case {"__loader__": "ObjectNode", "content": state}:
            # `restored` looks any other import path up in `wrf.saving.tags.MIGRATIONS`.
            tag = _TAGS_BY_CLASS.get(class_path, class_path)
            attributes = _decode(state, archive)
            if tag == "weighted-forest":
                # The swarms of format 1 had only the update equations now called "improved".
                attributes["rules"] = "improved"
            return restored(tag, attributes)
    raise InputError(f"The saved model holds {class_path}, which we do not load.")
