"""Keeps credentials out of everything that is stored or shown."""

import base64
import html
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote

import msgspec

from agentlens.core.values import encode_written

Value = TypeVar("Value")

MASK = "[redacted]"
MIN_LENGTH = 8
"""Shorter values ("true", "1") would be masked wherever they happen to occur."""
LONG = 16
"""From this length, a value is masked whatever its name, unless it is plainly harmless."""
_PIECE = 12

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|AUTHORIZATION|HEADER|COOKIE|JWT|CONNECTION_?STRING|_PWD"
    r"|(^|_)(PAT|PASS|PW|AUTH|DSN|SALT))S?\d*(_|$)",
    re.I,
)
_NOT_THE_SECRET = re.compile(r"_(FILE|PATH|DIR|SOCK|URL|NAME|LIMIT)$", re.I)
_JUST_A_KEY = re.compile(r"(?!.*(API|SECRET|ACCESS|PRIVATE|SIGN|CRYPT|MASTER|LICEN|AUTH)).*_KEYS?", re.I)
# Reports quote commits, models and the job, whose names look as random as a key.
_PUBLIC_NAME = re.compile(
    r"(GITHUB|CI|RUNNER|AGENTLENS|PYTEST|XDG|LC|LS)_.*|.*(SHA|COMMIT|REVISION|MODEL|PATH|_DIR|PWD)|.*MODEL_(ID|NAME)",
    re.I,
)
_PLACEHOLDER = re.compile(r"anything|whatever|placeholder|not[-_ ]?(needed|used|required)|lm-studio", re.I)
_WORD = re.compile(r"\d{1,10}|\d{0,4}([a-z]{1,18}|[A-Z]{1,18}|[A-Z]?[a-z]{2,18}+([A-Z][a-z]{2,18}+)*+)\d{0,4}")
_URL = re.compile(
    r"\w+://(?:(?P<user>[^/\s:@]*)(?::(?P<password>[^/\s]*))?@)?[^/?\s]*(?P<path>[^?\s]*)\??(?P<query>\S*)"
)

_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s\"']+(?=@)")
_URL_KEY = re.compile(r"([?&][\w-]{0,30}?(?:key|token|secret|password|pwd|sig|signature|auth)=)[^&\s\"'<>)]{8,}", re.I)
_KNOWN_FORMS = re.compile(r"(?<![\w-])(sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|AIza[\w-]{35}|hf_\w{30,})")
_FORM_SIGNS = re.compile(rb"sk-|gh[pousr]_|github_pat_|AIza|hf_|://[^/\s:@]*:[^/\s]+@|\?[\w-]+=")

_encode = msgspec.json.Encoder(enc_hook=encode_written).encode


class Secrets:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._keys: set[str] = set()
        self._by_end: defaultdict[bytes, set[str]] = defaultdict(set)
        """Every secret in each of its encodings, by how it starts and by how it ends in JSON."""
        self.learn(env)

    def learn(self, env: Mapping[str, str]) -> None:
        self.learn_keys(value for name, value in env.items() if is_credential(name, value))
        self.learn_keys(url["password"] or "" for value in env.values() for url in _URL.finditer(value))
        self._add(part for name, value in env.items() for part in _private_parts(name, value))

    def learn_keys(self, found: Iterable[str]) -> None:
        # Local servers take any word for a key. Masking "anything" or "not-needed" would garble outputs.
        keys = {key.strip() for key in found if len(key.strip()) >= MIN_LENGTH and not _PLACEHOLDER.fullmatch(key)}
        if new := keys - self._keys:
            self._keys |= new
            self._add(new)

    def _add(self, secrets: Iterable[str]) -> None:
        for text in {text for secret in secrets if len(secret) >= MIN_LENGTH for text in _encodings(secret)}:
            # Both ends, since a long print is cut at the front, and a shortened reason at the back.
            for end in (text[:_PIECE], text[-_PIECE:]):
                self._by_end[_as_json(end)[1:-1]].add(text)

    def hide(self, record: Value, *, only_keys: bool = False) -> Value:
        """`record`, text or a Struct, with every secret masked; also what shortening has left of one.

        With `only_keys`, records that differ in anything but a credential still differ afterwards.
        """
        encoded = _as_json(record)
        found = {text for end in filter(encoded.__contains__, self._by_end) for text in self._by_end[end]}
        if not (found or _FORM_SIGNS.search(encoded)):
            return record
        secrets = sorted(found & self._keys if only_keys else found, key=lambda text: (-len(text), text))

        def mask(text: str) -> str:
            text = _KNOWN_FORMS.sub(MASK, _without(secrets, text))
            return text if only_keys else _URL_KEY.sub(rf"\1{MASK}", without_password(text))

        return msgspec.convert(_with_each_text(msgspec.json.decode(encoded), mask), type(record))


def _as_json(record: object) -> bytes:
    return _encode(record.encode(errors="replace").decode() if isinstance(record, str) else record)


def is_credential(name: str, value: str) -> bool:
    # PARTITION_KEY=customer_name is no secret, and masking it would garble outputs.
    is_plain_key = _JUST_A_KEY.fullmatch(name) and re.fullmatch(r"[a-z]{1,12}([_,-][a-z]{1,12})*", value)
    return bool(_SECRET_NAME.search(name) and not _NOT_THE_SECRET.search(name) and not is_plain_key)


def without_password(text: str) -> str:
    return _URL_PASSWORD.sub(rf"\1{MASK}", text)


def _is_harmless(text: str) -> bool:
    """Words and small numbers, as in a name, a sentence or a path."""
    return all(map(_WORD.fullmatch, re.findall("[A-Za-z0-9]+", text)))


def _private_parts(name: str, value: str) -> Iterator[str]:
    """An error often quotes just one part of a value: a URL's path, or one key of a list."""
    is_named = is_credential(name, value) or "WEBHOOK" in name.upper()
    if not is_named and (len(value) < LONG or _PUBLIC_NAME.fullmatch(name) or _is_path(value)):
        return
    for url in _URL.finditer(value):
        pairs = (pair.partition("=")[2] for pair in url["query"].split("&"))
        yield from (unquote(part) for part in (url["user"] or "", *pairs) if not _is_harmless(part))
        yield from [url["path"]] * ("WEBHOOK" in name.upper() or not _is_harmless(url["path"]))
    for part in re.split(r"[\s,;\"'{}\[\]]+|(?<=\w)=(?=\w)", _URL.sub(" ", value)):
        if not _is_harmless(part) and (is_named or len(part) >= _PIECE):
            yield part


def _is_path(value: str) -> bool:
    return bool(re.match(r"(~|\.{0,2})/[a-z.][\w.-]*/|/(Users|Applications|Library|Volumes)/", value))


def _encodings(secret: str) -> set[str]:
    """As HTTP libraries, JSON, HTML and Basic authentication write it."""
    raw = secret.encode(errors="replace")
    quoted = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    quoted |= {re.sub("%..", lambda code: code[0].lower(), each) for each in quoted}
    # Base 64 depends on where the secret starts. The characters that its neighbours affect are dropped.
    shifted = (
        base64.b64encode(bytes(shift) + raw).decode()[2 * shift : (shift + len(raw)) * 4 // 3] for shift in range(3)
    )
    return {secret, unquote(secret), json.dumps(secret)[1:-1], html.escape(secret), *quoted, *shifted}


def _without(secrets: Iterable[str], text: str) -> str:
    for secret in secrets:
        text, start = text.replace(secret, MASK), 0
        while start + _PIECE <= len(secret) and len(text) >= _PIECE:
            end = start + _PIECE
            if secret[start:end] not in text:
                start += 1
                continue
            while end < len(secret) and secret[start : end + 1] in text:
                end += 1
            text = text.replace(secret[start:end], MASK)
    return text


def _with_each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _with_each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
