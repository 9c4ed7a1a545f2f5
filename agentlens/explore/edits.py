"""Changes to what the user says that leave its meaning alone."""

import re
from collections.abc import Callable
from typing import NamedTuple

from hypothesis import strategies as st

_ACCENTED = str.maketrans("aeiou", "áéïõü")
_DISTRACTORS = (
    "By the way, it is raining here.",
    "Sorry, my cat walked over the keyboard earlier.",
    "I have been a customer since 2011, and I am 47.",
    "Sent from my phone.",
)
_OTHER_SCRIPTS = ("谢谢", "спасибо", "شكرا", "🙏", "धन्यवाद")
_PADDINGS = (" ", "\n\n", "\t", "\u00a0", " " * 5000)


class Edit(NamedTuple):
    kind: str
    choice: int
    """Which word, phrase or padding."""

    def apply(self, text: str) -> str:
        return _EDITS[self.kind](text, self.choice)


def _in_a_word(change: Callable[[str], str]) -> Callable[[str, int], str]:
    """Never a name, number or code, which would make it another request."""

    def edit(text: str, choice: int) -> str:
        words = list(re.finditer(r"(?<!\S)[a-z]{4,}(?=[\s.,!?]|$)", text))
        word = words[choice % len(words)] if words else None
        return text[: word.start()] + change(word[0]) + text[word.end() :] if word else text

    return edit


_EDITS: dict[str, Callable[[str, int], str]] = {
    "typo": _in_a_word(lambda word: word[0] + word[2] + word[1] + word[3:]),
    "accents": _in_a_word(lambda word: word.translate(_ACCENTED)),
    "capitals": lambda text, _: text.upper(),
    "lower case": lambda text, _: text.lower(),
    "another script": lambda text, choice: f"{text} {_OTHER_SCRIPTS[choice % len(_OTHER_SCRIPTS)]}",
    "padding": lambda text, choice: (pad := _PADDINGS[choice % len(_PADDINGS)]) + text + pad,
    "distractor before": lambda text, choice: f"{_DISTRACTORS[choice % len(_DISTRACTORS)]} {text}",
    "distractor after": lambda text, choice: f"{text} {_DISTRACTORS[choice % len(_DISTRACTORS)]}",
}
_CHOICES = {"capitals": 1, "lower case": 1, "distractor before": 4, "distractor after": 4}

KINDS = tuple(_EDITS)
edits = st.sampled_from(KINDS).flatmap(
    lambda kind: st.builds(Edit, st.just(kind), st.integers(0, _CHOICES.get(kind, 5) - 1))
)
