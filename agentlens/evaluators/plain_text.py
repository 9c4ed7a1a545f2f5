"""An output as the text that a person would read in it, and texts in the form in which they are compared."""

import json
import re
import string
import unicodedata
from collections.abc import Iterable
from typing import Any

from msgspec import UNSET

from agentlens.core.media import without_files
from agentlens.core.values import as_text
from agentlens.evaluators.json_data import as_data, unfenced

_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_PLAIN_FORMS = {
    "'": "\u2018\u2019\u201a\u201b\u2032\u02bc\u2039\u203a",
    '"': "\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb\u300c\u300d\u300e\u300f",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    " ": "\u00a0\u2002\u2003\u2007\u2008\u2009\u200a\u202f\u3000",
    "...": "\u2026",
    ".": "\u3002",
    ",": "\u3001\u060c",
    "?": "\u061f",
    "": "\u00ad\u200b\u2060\ufeff",
}
_FULL_WIDTH_OFFSET = 0xFEE0
PLAIN_PUNCTUATION = {ord(mark): plain for plain, marks in _PLAIN_FORMS.items() for mark in marks} | {
    ord(mark) + _FULL_WIDTH_OFFSET: mark for mark in string.punctuation
}
"""For `str.translate`: typographic quotes, dashes and spaces to those of a keyboard."""


def folded(text: str, *, case: bool = False, punctuation: bool = False) -> str:
    """Always in NFC: an `ö` looks the same whether it is one character or two."""
    if punctuation:
        text = text.translate(PLAIN_PUNCTUATION)
    if case:
        text = unicodedata.normalize("NFD", text).casefold()
    return unicodedata.normalize("NFC", text)


def unescaped(text: str) -> str:
    """If the text is JSON, with each of its strings as it is: a quote is a quote, and a line break a line break."""
    if "\\" not in text or as_data(data := unfenced(text)) is UNSET:
        return text

    def itself(written: re.Match[str]) -> str:
        return f'"{unescaped(json.loads(written[0]))}"' if "\\" in written[0] else written[0]

    return text.replace(data, _JSON_STRING.sub(itself, data), 1)


def readable(value: Any) -> str:
    return without_files(unescaped(as_text(value)))


def searchable(output: Any, sought: Iterable[str]) -> list[str]:
    """The texts in which to look: the readable one, and the output's JSON if that differs."""
    text = as_text(output)
    texts = [text] if (plain := unescaped(text)) == text else [plain, text]
    return texts if "base64" in " ".join(sought) else list(map(without_files, texts))
