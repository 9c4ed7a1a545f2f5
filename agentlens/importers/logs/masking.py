"""Secrets in a log. They are other people's, so unlike our own they are known only by their form and their label."""

import re
from collections.abc import Iterator
from typing import Any

from agentlens.core.secrets import LONG, MASK, Secrets

_SHORTEST = 3
"""Masking a shorter one wherever it occurs would garble the case."""
_LABEL = (
    r"pass(?:word|wd|phrase|code)|secret(?:[-_ ]?(?:access[-_ ]?)?key)?|(?:api|access|private)[-_ ]?key"
    r"|(?<!page.)(?<!page)token|authorization|cookie|credentials?|cvv|cvc"
)
_SECRET_KEY = re.compile(rf"(?:{_LABEL})$", re.IGNORECASE)
_IN_JSON_TEXT = re.compile(rf"""(?:{_LABEL})\\?["']\s*:\s*(?:\\?["']([^"'\\]{{3,}})|(\d{{3,}}))""", re.IGNORECASE)
# "The password is wrong" gives none away, so in prose the value must be more than a word.
_IN_PROSE = re.compile(
    rf"""(?:(?:{_LABEL})(?: is:?| was|\s*[:=])|\bbearer|authorization: basic)\s*["'`]?"""
    r"""((?![a-z]*(?:['-][a-z]+)*[.,;:!?)"'`]*(?:\s|$))[^\s"'`\\]{2,}[^\s"'`\\.,;)])""",
    re.IGNORECASE,
)
_FORMS = re.compile(
    r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|xox[a-z]-[\w-]{10,}|(?:[sr]k_(?:live|test)|whsec|gsk|lsv2)_\w{16,}"
    r"|(?:glpat|pk-lf|xai)-[\w-]{20,}|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)
_CARD = re.compile(r"(?<![\w.-])[3-6]\d{3}([ -]?)(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{5})(?![\w-])")


def without_secrets(value: Any, secrets: Secrets) -> Any:
    """What is a secret in one place of `value` is masked in every place."""
    found = sorted({each for each in _secrets_in(value) if len(each) >= _SHORTEST} - {MASK}, key=len, reverse=True)
    any_of = "|".join(map(re.escape, found)) or "(?!)"
    return secrets.hide(_masked(value, re.compile(rf"(?:(?<![^\W_])|(?<=\\[nrt]))(?:{any_of})(?![^\W_])")))


def _is_labelled(key: str, value: Any) -> bool:
    return type(value) in (str, int) and value != "" and bool(_SECRET_KEY.search(key))


def _masked(value: Any, secret: re.Pattern[str]) -> Any:
    """A password may be any word. So short keys and roles stay, which give a case its form."""
    if isinstance(value, list):
        return [_masked(item, secret) for item in value]
    if not isinstance(value, dict):
        return secret.sub(MASK, value) if isinstance(value, str) else value
    masked = {}
    for key, item in value.items():
        shown = MASK if _is_labelled(key, item) else item if key == "role" else _masked(item, secret)
        masked[secret.sub(MASK, key) if len(key) >= LONG else key] = shown
    return masked


def _secrets_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (str(item) for key, item in value.items() if _is_labelled(key, item))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _secrets_in(item)
    elif isinstance(value, str):
        yield from (text or number for text, number in _IN_JSON_TEXT.findall(value))
        yield from (*_IN_PROSE.findall(value), *_FORMS.findall(value))
        yield from (card[0] for card in _CARD.finditer(value) if _has_check_digit(card[0]))


def _has_check_digit(number: str) -> bool:
    """Luhn's, which tells a card from most other long numbers."""
    digits = [int(each) for each in reversed(number) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
