"""The user's repository: its commits, their files, and what is not committed. Missing commits are fetched."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agentlens.core.errors import NoVerdict, UsageError, did_you_mean
from agentlens.core.locations import is_output
from agentlens.sides.git import Git, GitFailed
from agentlens.sides.ownership import trust_workspace
from agentlens.sides.paths import within

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
_FULL_SHA = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NAME_AND_ANCESTRY = re.compile(r"([^~^]*)(.*)", re.DOTALL)
_USUAL_DEFAULT_BRANCHES = ("main", "master", "trunk", "develop")
_DEEPENING_STEPS = (32, 256, 2048, None)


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


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.git = Git(root)

    @classmethod
    def find(cls, start: Path) -> "Repository | None":
        start = start.resolve()
        folder = next(path for path in (start, *start.parents) if path.is_dir())
        top = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), None)
        if top is None:
            return None
        if not shutil.which("git"):
            raise UsageError(f"{folder} is in a git repository, but `git` is not on PATH. Install git.")
        trust_workspace(top)
        try:
            return cls(Path(Git(folder).text("rev-parse", "--show-toplevel")).resolve())
        except GitFailed as error:
            if "not a git repository (or any" in error.detail:
                return None
            raise UsageError(f"Git cannot open the repository at {folder}:\n{error.detail}") from None

    def head(self) -> str | None:
        """None before the first commit."""
        return self._local("HEAD")

    def ignores(self, path: Path) -> bool:
        return self.git.attempt("check-ignore", "--quiet", "--", path) is not None

    def ignored_among(self, paths: Sequence[Path]) -> set[Path]:
        if not paths:
            return set()
        try:
            answer = self.git.output("check-ignore", "-z", "--stdin", stdin=b"\0".join(map(os.fsencode, paths)))
        except GitFailed:  # None is, or one lies in a submodule or beyond a link.
            return {path for path in paths if len(paths) > 1 and self.ignores(path)}
        return {Path(os.fsdecode(name)) for name in answer.split(b"\0") if name}

    def resolve(self, ref: str) -> str:
        """The full sha of a commit, fetched if it is missing."""
        if not ref or ref.startswith("-"):
            raise UsageError(f"`{ref}` is not a git revision. Name a branch, a tag or a commit.")
        if sha := self._local_or_tracking(ref):
            return sha
        known = self.git.text("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes").split()
        remote, name = self._remote_for(ref)
        if remote is None:
            raise NoVerdict(
                f"There is no commit `{ref}` in this repository, and no remote to fetch it from."
                f"{did_you_mean(ref, known)} Name an existing commit with --base."
            )
        try:
            if sha := self._fetch(remote, ref, name):
                return sha
            known += remote.refs
        except GitFailed as error:
            raise NoVerdict(
                f"`{ref}` is not in this clone and could not be fetched from `{remote.name}`.{did_you_mean(ref, known)}"
                f" Fetch it first (in GitHub Actions: `fetch-depth: 0`), or name another commit with --base.\n"
                f"{error.detail}"
            ) from None
        raise NoVerdict(
            f"There is no commit `{ref}` in this repository or on `{remote.name}`.{did_you_mean(ref, known)}"
            " Name a branch, a tag or a full sha with --base."
        )

    def default_base(self) -> str:
        """Where HEAD left the default branch."""
        if self.head() is None:
            raise NoVerdict("This repository has no commit to compare with. Commit first, or use `agentlens run`.")
        return self.merge_base("HEAD", self.default_branch())

    def merge_base(self, a: str, b: str) -> str:
        tips = self.resolve(a), self.resolve(b)
        found = self.git.attempt("merge-base", *tips)
        remote, problem = self._remote, ""
        try:
            # Even with a common commit in sight, a later one can hide behind a cut in the history.
            for step in _DEEPENING_STEPS:
                if not remote or not (ends := remote.cut_ends(*tips, *([f"^{found}"] if found else []))):
                    break
                remote.deepen(ends, step)
                found = self.git.attempt("merge-base", *tips)
        except GitFailed as error:
            problem = f" This clone is shallow, and more history could not be fetched:\n{error.detail}"
        if found is None:
            raise NoVerdict(f"`{a}` and `{b}` have no commit in common. Name the base with --base.{problem}")
        return found

    def fetch_ancestors(self, commit: str, count: int) -> None:
        """For a shallow clone. One that cannot get them stays as it is."""
        if self._remote and (ends := self._remote.cut_ends(commit)):
            with suppress(GitFailed):
                self._remote.deepen(ends, count)

    def parents(self, sha: str) -> list[str]:
        # Read from the object itself: at the edge of a shallow clone, git's history commands show no parents.
        header = self.git.output("cat-file", "commit", self.resolve(sha)).partition(b"\n\n")[0]
        return [line.split()[1].decode() for line in header.split(b"\n") if line.startswith(b"parent ")]

    def files(self, commit: str) -> list[str]:
        entries = (entry.split("\t", 1) for entry in self.git.records("ls-tree", "-r", commit))
        return [name for details, name in entries if " blob " in details]

    def read(self, commit: str, path: Path | str) -> bytes | None:
        """A file's content at a commit, through symlinks and submodules. The path is absolute or from the root."""
        relative = within(self.root, self.root / path)
        if relative is None:
            return None
        request = os.fsencode(f"{commit}:{relative}\n")
        header, _, content = self.git.output("cat-file", "--batch", "--follow-symlinks", stdin=request).partition(b"\n")
        if re.fullmatch(rb"[0-9a-f]+ blob \d+", header):
            return content[:-1]
        for submodule, pinned, inner in self._submodule_holding(commit, relative):
            return submodule.read(pinned, inner)
        return None

    def former_path(self, commit: str, path: Path | str) -> Path | None:
        """What a file of the working tree was called at a commit, from the root; None if it is new."""
        relative = within(self.root, self.root / path)
        if relative is None or self.read(commit, relative) is not None:
            return relative
        for submodule, pinned, inner in self._submodule_holding(commit, relative):
            former = submodule.former_path(pinned, inner)
            return former and submodule.root.relative_to(self.root) / former
        # Git sees a rename only to a file that is in the index, so announce the file in a copy of it.
        with tempfile.TemporaryDirectory() as folder:
            index = Path(folder, "index")
            with suppress(FileNotFoundError):
                shutil.copy2(self.git.path("index"), index)
            git = Git(self.root, {"GIT_INDEX_FILE": str(index), "GIT_LITERAL_PATHSPECS": "1"})
            git.attempt("add", "--intent-to-add", "--force", "--", relative)
            fields = git.records("diff-index", "--find-renames", "-l0", "--diff-filter=R", "--name-status", commit)
        sources = dict(zip(fields[2::3], map(Path, fields[1::3]), strict=True))
        return sources.get(str(relative))

    def _submodule_holding(self, commit: str, path: Path) -> Iterator[tuple["Repository", str, Path]]:
        """At most one: the submodule, its commit at `commit`, and the path within it."""
        folder = next(
            (folder for folder in reversed(path.parents[:-1]) if (self.root / folder / ".git").exists()), None
        )
        entry = self.git.text("ls-tree", commit, "--", folder).split() if folder else []
        if folder and entry[1:2] == ["commit"]:
            submodule = Repository(self.root / folder)
            yield submodule, submodule.resolve(entry[2]), path.relative_to(folder)

    def _local(self, ref: str) -> str | None:
        return self.git.attempt("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")

    def _local_or_tracking(self, ref: str) -> str | None:
        return self._local(ref) or (self._local(f"{self._remote.name}/{ref}") if self._remote else None)

    @cached_property
    def _remotes(self) -> dict[str, Remote]:
        return {name: Remote(self.git, name) for name in self.git.text("remote").split()}

    @property
    def _remote(self) -> Remote | None:
        return self._remotes.get("origin") or next(iter(self._remotes.values()), None)

    def _remote_for(self, ref: str) -> tuple[Remote | None, str]:
        """The remote that a revision names, else the usual one, and what the revision is called there."""
        prefix, _, name = ref.removeprefix("refs/remotes/").partition("/")
        return (self._remotes[prefix], name) if name and prefix in self._remotes else (self._remote, ref)

    def _fetch(self, remote: Remote, ref: str, remote_ref: str) -> str | None:
        name, ancestry = _NAME_AND_ANCESTRY.findall(remote_ref)[0]
        tip = self._local_or_tracking(ref.removesuffix(ancestry))
        tip = tip or (name if _FULL_SHA.fullmatch(name) else remote.lookup(name))
        if tip is None:
            return None
        if not self._local(tip):
            remote.fetch(tip)
        for step in _DEEPENING_STEPS:
            if self._local(tip + ancestry) or not (ends := remote.cut_ends(tip)):
                break
            remote.deepen(ends, step)
        return self._local(tip + ancestry)

    def default_branch(self) -> str:
        if remote := self._remote:
            tracking = f"refs/remotes/{remote.name}"
            if recorded := self.git.attempt("symbolic-ref", "--quiet", f"{tracking}/HEAD"):
                return recorded.removeprefix("refs/remotes/")
            likely = [name for name in _USUAL_DEFAULT_BRANCHES if self._local(f"{tracking}/{name}")]
            if likely != ["main"]:
                with suppress(GitFailed):
                    if announced := remote.default_branch():
                        return f"{remote.name}/{announced}"
            if likely:
                return f"{remote.name}/{likely[0]}"
        for name in (*_USUAL_DEFAULT_BRANCHES, self.git.attempt("config", "init.defaultBranch")):
            if name and self._local(f"refs/heads/{name}"):
                return name
        raise NoVerdict("The default branch is unknown: there is no `main` or `master`. Name the base with --base.")


def uncommitted_paths(repository: Repository, besides: Sequence[str] = ()) -> list[str]:
    """Without what runs leave behind, and the paths in `besides`."""
    entries = repository.git.records("status", "--porcelain", "--untracked-files=all", "--no-renames")
    paths = [it[3:] for it in entries if not (it.startswith("??") and is_output(repository.root / it[3:]))]
    return [path for path in paths if not any(map(Path(path).is_relative_to, besides))]


def fingerprint_of_changes(repository: Repository, paths: Sequence[str]) -> str | None:
    """None if there are none. Large files count by size and time."""
    digest = hashlib.sha256()
    for name in paths:
        path = repository.root / name
        digest.update(os.fsencode(name))
        if path.is_file():
            status = path.stat()
            small = status.st_size < 2**20 and os.access(path, os.R_OK)
            digest.update(path.read_bytes() if small else f"{status.st_size} {status.st_mtime_ns}".encode())
        elif (path / ".git").exists():
            inner = Repository(path)
            digest.update(f"{inner.head()} {fingerprint_of_changes(inner, uncommitted_paths(inner))}".encode())
    return digest.hexdigest()[:16] if paths else None
