"""Format 1 was a skops dump. It is read as data, so none of the classes that it names is needed."""

import json
from typing import Any

import numpy as np

from wrf.errors import InputError
from wrf.saving.manifest import Fetch, read_array
from wrf.saving.objects import restored

SCHEMA = "schema.json"


def decode(node: dict[str, Any], fetch: Fetch) -> Any:
    def each(nodes: Any) -> list[Any]:
        return [decode(item, fetch) for item in nodes]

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
            array = read_array(fetch(file))
            return array if name == "numpy.ndarray" else array.item()
        case {"__loader__": "NdArrayNode", "content": cells}:
            return np.array(each(cells), dtype=object)
        case {"__loader__": "ObjectNode", "content": state}:
            return restored(name, decode(state, fetch))
    raise InputError(f"The saved model holds {name}, which we do not load.")
