"""Keeps credentials out of everything that is stored or shown."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from agentlens.core.values import encode_written

Value = TypeVar("Value")

MASK = "[redacted]"
MIN_LENGTH = 8
"""Shorter values ("true", "1") would be masked wherever they happen to occur."""
_PIECE = 12

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTHORIZATION|HEADERS|(^|_)(PAT|PASS|AUTH|DSN))(_|$)", re.I
)
_NOT_THE_SECRET = re.compile(r"_(FILE|PATH|DIR|SOCK|URL|NAME|LIMIT)$", re.I)
_PLACEHOLDER = re.compile(r"anything|whatever|placeholder|not[-_ ]?(needed|used|required)|lm-studio", re.I)
_PLAIN_WORDS = re.compile(r"[a-z]{1,12}([_-][a-z]{1,12})*")
_JUST_A_KEY = re.compile(r"(?!.*(API|SECRET|ACCESS|PRIVATE|SIGN|CRYPT|MASTER|LICEN|AUTH)).*_KEY", re.I)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_KNOWN_FORMS = re.compile(r"(?<![\w-])(sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|AIza[\w-]{35}|hf_\w{30,})")
_KNOWN_STARTS = (b"sk-", b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"github_pat_", b"AIza", b"hf_")

_encode = msgspec.json.Encoder(enc_hook=encode_written).encode


class Secrets:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._values: set[str] = set()
        self._sign = re.compile(b"|".join(_KNOWN_STARTS))
        self.learn(env)

    def learn(self, env: Mapping[str, str]) -> None:
        found = {value for name, value in env.items() if _SECRET_NAME.search(name) and not _NOT_THE_SECRET.search(name)}
        # PARTITION_KEY=customer_name is no secret, and masking it would garble outputs.
        found -= {value for name, value in env.items() if _PLAIN_WORDS.fullmatch(value) and _JUST_A_KEY.fullmatch(name)}
        found.update(password for value in env.values() for password in _URL_PASSWORD.findall(value))
        self.learn_keys(found)

    def learn_keys(self, found: Iterable[str]) -> None:
        new = {value.strip() for value in found if len(value.strip()) >= MIN_LENGTH} - self._values
        # Local servers take any word for a key. Masking "anything" or "not-needed" would garble outputs.
        new = {value for value in new if not _PLACEHOLDER.fullmatch(value)}
        if new:
            self._values |= new
            # Ends too: a long print is cut at the front, and a shortened reason at the back.
            ends = (end for value in self._values for end in (value[:_PIECE], value[-_PIECE:]))
            signs = [*_KNOWN_STARTS, *(_encode(end.encode(errors="replace").decode())[1:-1] for end in ends)]
            self._sign = re.compile(b"|".join(map(re.escape, signs)))

    def hide(self, record: Value) -> Value:
        """`record`, text or a Struct, with every secret masked; also what shortening has left of one."""
        if isinstance(record, str):
            return self._masked(record)  # type: ignore[no-any-return]
        encoded = _encode(record)
        if not self._sign.search(encoded):
            return record
        return msgspec.convert(self._masked(msgspec.json.decode(encoded)), type(record))

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._masked(key): self._masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        if not isinstance(value, str):
            return value
        for secret in sorted(self._values, key=len, reverse=True):
            value = _without_pieces(value.replace(secret, MASK), secret)
        return _KNOWN_FORMS.sub(MASK, value)


def _without_pieces(text: str, secret: str) -> str:
    start = 0
    while start + _PIECE <= len(secret):
        end = start + _PIECE
        if secret[start:end] not in text:
            start += 1
            continue
        while end < len(secret) and secret[start : end + 1] in text:
            end += 1
        text = text.replace(secret[start:end], MASK)
    return text
