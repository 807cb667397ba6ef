"""This package as a wheel, for a logged model to carry: no index has it."""

import base64
import hashlib
import io
import zipfile
from functools import cache
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

_DISTRIBUTION, _PACKAGES = "wrf-studies", ("wrf", "studies")
_SHIPPED = (".py", ".pyi", ".typed", ".jinja", ".css", ".csv")
_PAGE = "studies/app/"  # no model needs it
_WHEEL = (
    f"Wheel-Version: 1.0\nGenerator: {_DISTRIBUTION}\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
)


@cache
def own_wheel() -> tuple[str, bytes]:
    """The file name and the content of a wheel of the code that is running."""
    installed = distribution(_DISTRIBUTION)
    stem = f"{_DISTRIBUTION.replace('-', '_')}-{installed.version}"
    files = {name: content for package in _PACKAGES for name, content in _sources(package).items()}
    files[f"{stem}.dist-info/METADATA"] = (installed.read_text("METADATA") or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[record] = "\n".join([*lines, f"{record},,", ""]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    # MLflow reuses an environment with the same requirements, so other code needs another name.
    build = f"0{hashlib.sha256(files[record]).hexdigest()[:8]}"
    return f"{stem}-{build}-py3-none-any.whl", wheel.getvalue()


def _sources(package: str) -> dict[str, bytes]:
    spec = find_spec(package)
    assert spec and spec.origin
    folder = Path(spec.origin).parent
    paths = sorted(path for path in folder.rglob("*") if path.suffix in _SHIPPED)
    named = {path.relative_to(folder.parent).as_posix(): path for path in paths}
    return {name: path.read_bytes() for name, path in named.items() if not name.startswith(_PAGE)}


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
