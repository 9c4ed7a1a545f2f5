"""A varied sample of a log's conversations, in little memory."""

from collections import Counter, defaultdict
from hashlib import blake2b

from agentlens.core.values import as_text
from agentlens.importers.logs.conversations import Conversation
from agentlens.importers.logs.traces import has_outcome

_SPARE = 10
"""How many times the sample's size may wait in memory before some are dropped."""

_Kind = frozenset[tuple[str, bool]]


class Sample:
    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: dict[bytes, Conversation] = {}
        self._seen: set[bytes] = set()
        self.read = 0
        self.tools: set[str] = set()

    @property
    def duplicates(self) -> int:
        return self.read - len(self._seen)

    def add(self, conversation: Conversation) -> None:
        """Of two in which the same is said, the one with more tool results stays."""
        spoken = [*(each["content"] for each in conversation.history if each["role"] != "tool"), *conversation.said]
        words = "\0".join(" ".join(as_text(each).casefold().split()) for each in spoken)
        key = blake2b(words.encode(errors="replace"), digest_size=8).digest()
        self.read += 1
        self._seen.add(key)
        self.tools.update(call["name"] for call in conversation.calls)
        self._kept[key] = max(self._kept.get(key, conversation), conversation, key=_outcomes)
        if len(self._kept) > _SPARE * self._size:
            self._kept = self._pick()

    def chosen(self) -> list[Conversation]:
        return list(self._pick().values())

    def _pick(self) -> dict[bytes, Conversation]:
        """One of each set of tools in turn, those with the least shown tools first. Digests stand in for chance."""
        waiting: defaultdict[_Kind, list[bytes]] = defaultdict(list)
        for key in sorted(self._kept, reverse=True):
            waiting[frozenset((call["name"], "error" in call) for call in self._kept[key].calls)].append(key)
        picked: dict[bytes, Conversation] = {}
        shown: Counter[tuple[str, bool]] = Counter()

        def novelty(kind: _Kind) -> tuple[int, bytes]:
            return sum(not shown[tool] for tool in kind) if kind else 1, waiting[kind][-1]

        due: set[_Kind] = set()
        while waiting and len(picked) < self._size:
            due = due or set(waiting)
            due.remove(kind := max(due, key=novelty))
            key = waiting[kind].pop()
            picked[key] = self._kept[key]
            shown.update(kind)
            if not waiting[kind]:
                del waiting[kind]
        return picked


def _outcomes(conversation: Conversation) -> int:
    return sum(map(has_outcome, conversation.calls))
