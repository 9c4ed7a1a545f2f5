"""Retrieved documents, in the shapes that retrievers and vector stores return, as a trace's `context`."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

_TEXTS = ("page_content", "text", "content", "chunk_text", "chunk", "passage", "snippet", "body", "document")
_IDS = ("id", "id_", "_id", "doc_id", "document_id")
_SOURCES = ("source", "file_name", "filename", "url", "path")
_LISTS = ("documents", "docs", "results", "hits", "matches", "points", "chunks", "passages", "data")
_PARTS = ("metadata", "meta", "payload", "_source")


def read(found: Any) -> list[dict[str, Any]]:
    """`found` is JSON data, or the JSON text in which a model was given it."""
    if isinstance(found, str) and found.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            found = json.loads(found)
    if isinstance(found, list):
        return [_document(found[0])] if _is_scored(found) else [each for item in found for each in read(item)]
    if isinstance(found, dict):
        if isinstance(found.get("ids"), list) and isinstance(found.get("documents"), list):
            return _columns(found)
        inner = next((found[key] for key in _LISTS if isinstance(found.get(key), (list, dict))), None)
        if inner is not None and _first([found], _TEXTS) is None:
            return read(inner)
    return [] if found in (None, "", {}) else [_document(found)]


def _is_scored(items: list[Any]) -> bool:
    """A document and its score, as a pair."""
    return len(items) == 2 and isinstance(items[0], (dict, str)) and isinstance(items[1], float)


def _columns(table: dict[str, Any]) -> list[dict[str, Any]]:
    """Chroma's result has a list for each field, and in a search one of those for each query."""
    ids, texts, details = (
        [item for each in table.get(key) or () for item in (each if isinstance(each, list) else [each])]
        for key in ("ids", "documents", "metadatas")
    )
    rows = zip(ids, texts, details or [None] * len(ids))
    return [_document({"id": id, "text": text, "metadata": metadata}) for id, text, metadata in rows]


def _document(item: Any) -> dict[str, Any]:
    if not isinstance(item, dict):
        return {"text": item} if isinstance(item, str) else {"id": str(item)}
    item = item["node"] if isinstance(item.get("node"), dict) else item
    places = [item, *(item[key] for key in _PARTS if isinstance(item.get(key), dict))]
    text = _first(places, _TEXTS)
    if text is None and item.keys() - {*_IDS, *_SOURCES, "score"}:  # A record, all of which is its content.
        text = json.dumps(item, ensure_ascii=False)
    # A store makes up an id at random where the user gave theirs only in the metadata.
    return {
        "text": text,
        "id": _first(places[::-1], _IDS[:1]) or _first(places, _IDS),
        "source": _first(places, _SOURCES),
    }


def _first(places: list[dict[str, Any]], keys: tuple[str, ...]) -> str | None:
    values = (place.get(key) for place in places for key in keys)
    return next((str(value) for value in values if isinstance(value, (str, int))), None)
