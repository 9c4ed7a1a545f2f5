"""JavaScript's regular expressions as Python's."""

import re

from agentlens.importers.promptfoo.project import Refused
from agentlens.suite.parsing.problems import quoted

_TOKEN = re.compile(r"\\k<\w+>|\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|\(\?<(?![=!])|\(\?[a-zA-Z]|\$", re.DOTALL)
# Python's `$` also matches before a last newline.
_SPELLINGS = {"$": r"\Z", "(?<": "(?P<", "[^]": r"[\s\S]"}


def python_pattern(pattern: str) -> str:
    def respell(found: re.Match[str]) -> str:
        token = found[0]
        if re.fullmatch(r"\(\?[a-zA-Z]|\\[AZ]", token):
            raise re.error(f"JavaScript does not read `{token}` as Python does")
        return f"(?P={token[3:-1]})" if token.startswith("\\k<") else _SPELLINGS.get(token, token)

    try:
        # In JavaScript, words and digits are ASCII.
        translated = "(?a)" * bool(re.search(r"\\[wWdDbB]", pattern)) + _TOKEN.sub(respell, pattern)
        re.compile(translated)
    except re.error as error:
        raise Refused(f"the pattern {quoted(pattern)} cannot be carried over: {error}") from None
    return translated
