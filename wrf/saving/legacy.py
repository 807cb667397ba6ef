"""Format 1 was a skops dump. It is read as data, so none of the classes that it names is needed."""

import io
import json
from typing import Any
from zipfile import ZipFile

import numpy as np

from wrf.errors import InputError
from wrf.saving.tags import restored


def load_format_1(archive: ZipFile) -> Any:
    return _decode(json.loads(archive.read("schema.json")), archive)


def _decode(node: dict[str, Any], archive: ZipFile) -> Any:
    def each(nodes: Any) -> list[Any]:
        return [_decode(item, archive) for item in nodes]

    name = f"{node['__module__']}.{node['__class__']}"
    match node:
        case {"__loader__": "JsonNode", "content": text}:
            return json.loads(text)
        case {"__loader__": "ListNode", "content": items}:
            return each(items)
        case {"__loader__": "TupleNode", "content": items}:
            return tuple(each(items))
        case {"__loader__": "DictNode", "content": entries}:
            return dict(zip(entries, each(entries.values()), strict=True))
        case {"__loader__": "NdArrayNode", "type": "numpy", "file": file}:
            array = np.load(io.BytesIO(archive.read(file)), allow_pickle=False)
            return array if name == "numpy.ndarray" else array.item()
        case {"__loader__": "NdArrayNode", "content": cells}:
            return np.array(each(cells), dtype=object)
        case {"__loader__": "ObjectNode", "content": state}:
            return restored(name, _decode(state, archive))
    raise InputError(f"The saved model holds {name}, which we do not load.")
