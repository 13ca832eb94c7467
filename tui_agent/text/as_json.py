"""JSON that is quick to make, whatever the text in it."""

import json

import msgspec

from tui_agent.text.visible import encodable


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a file name or argument that is not UTF-8
        return encodable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)).encode()
