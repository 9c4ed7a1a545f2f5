"""Gets commits from a remote, moving none of the user's refs."""

from functools import cached_property

from agentlens.sides.git import Git

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")


class Remote:
    def __init__(self, git: Git, name: str) -> None:
        self._git = git
        self.name = name

    @cached_property
    def refs(self) -> dict[str, str]:
        """Branches and tags by their short names. As in git, a tag hides a branch of the same name."""
        return {ref.split("/", 2)[2]: sha for sha, ref in self._list("--heads", "--tags", "--refs", self.name)}

    def lookup(self, name: str) -> str | None:
        if name.startswith("refs/"):
            return next((sha for sha, ref in self._list(self.name, name) if ref == name), None)
        return self.refs.get(name)

    def default_branch(self) -> str | None:
        targets = (target for target, _ in self._list("--symref", self.name, "HEAD") if target.startswith("ref: "))
        return next((target.removeprefix("ref: refs/heads/") for target in targets), None)

    def fetch(self, sha: str) -> None:
        # A depth would make a full clone shallow.
        self._git.output(*_FETCH, *(["--depth=1"] if self._shallow_commits() else []), self.name, sha)

    def cut_ends(self, *revisions: str) -> list[str]:
        """The commits of a range at which a shallow clone's history stops early."""
        shallow = self._shallow_commits()
        if not shallow:
            return []
        return [sha for sha in self._git.text("rev-list", "--max-parents=0", *revisions).split() if sha in shallow]

    def deepen(self, ends: list[str], commits: int | None) -> None:
        """Fetches that many more commits behind the ends, or with None all of them."""
        self._git.output(*_FETCH, f"--deepen={commits}" if commits else "--unshallow", self.name, *ends)

    def _shallow_commits(self) -> set[str]:
        listing = self._git.path("shallow")
        return set(listing.read_text().split()) if listing.exists() else set()

    def _list(self, *args: str) -> list[list[str]]:
        return [line.split("\t") for line in self._git.text("ls-remote", *args).splitlines()]
