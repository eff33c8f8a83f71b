"""How data reaches the page: gzipped, in base64, in an attribute. No user's text is ever parsed as HTML."""

from __future__ import annotations

import base64
import gzip
import json


def pack(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()


def pack_json(value: object) -> str:
    return pack(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


def feed(name: str, packed: str) -> str:
    return f'<span hidden data-gradwidget-feed="{name}" data-packed="{packed}"></span>'
