"""A digest inside each file that we write for the user, by which we know it while it is untouched.

It travels with the file, so it needs no list of what was written where.
"""

import hashlib
import re
import zlib

_WORDS = b"wrf-studies seal "
_DIGITS = 16
PLACE_FOR_SEAL = f" [{_WORDS.decode()}{'0' * _DIGITS}]"
"""Plain text has no comments, so its writer puts this wherever the seal may stand."""

_BEFORE = {".png": b"\0\0\0\0IEND", ".pdf": b"startxref"}


def sealed(content: bytes, suffix: str) -> bytes:
    """`content` with its seal, in the form that files with this suffix allow."""
    if is_untouched(content):
        return content
    place = PLACE_FOR_SEAL.encode()
    marks = _marks(_digest(content.replace(place, b"")))
    if suffix not in marks:
        return content.replace(place, marks[".txt"])
    at = content.rindex(_BEFORE[suffix]) if suffix in _BEFORE else len(content)
    return content[:at] + marks[suffix] + content[at:]


def is_untouched(content: bytes) -> bool:
    """Whether we wrote this, and not a byte of it has changed."""
    digests = re.findall(_WORDS + b"([0-9a-f]{%d})" % _DIGITS, content)
    return any(
        _digest(content.replace(mark, b"")) == digest
        for digest in digests[-1:]
        for mark in _marks(digest).values()
        if mark in content
    )


def _marks(digest: bytes) -> dict[str, bytes]:
    seal = _WORDS + digest
    text = b"Comment\0" + seal
    return {
        ".png": len(text).to_bytes(4) + b"tEXt" + text + zlib.crc32(b"tEXt" + text).to_bytes(4),
        ".pdf": b"% " + seal + b"\n",
        **dict.fromkeys((".svg", ".html", ".htm"), b"<!-- " + seal + b" -->\n"),
        ".txt": b" [" + seal + b"]",
    }


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:_DIGITS].encode()
