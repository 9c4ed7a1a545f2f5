"""The candidate's tests, and how a base gets them."""

import filecmp
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from agentlens.core.errors import UsageError
from agentlens.sides.checkout import Checkout
from agentlens.sides.project_tests.listing import Listing, list_tests
from agentlens.sides.project_tests.pytest_run import tests_path
from agentlens.sides.scratch import remove
from agentlens.suite.model import Subject

_ONLY_FOR_PYTEST = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")


@dataclass
class BaseTests:
    own: Listing | None
    """What the base has by itself. None if its tests do not load."""
    subject: Subject
    """That runs them."""
    were_replaced: bool
    configuration: Path | None
    """The candidate's, if it had to be put beside the base's. A path of the checkout."""


def candidates_tests(checkout: Checkout) -> Listing:
    subject, suite = checkout.suite.subject, checkout.relative(checkout.suite.path)
    assert subject.tests
    path = tests_path(checkout, subject.tests.pytest) if subject.tests.pytest else None
    if subject.tests.junit and checkout.options.cassette_mode == "replay":
        raise UsageError(f"{suite}: a `junit` command calls its models directly, so no cassette can replay it.")
    try:
        listing = list_tests(checkout, subject, path=path, keep=checkout.keep)
        if listing.errors:
            name, text = next(iter(listing.errors.items()))
            raise UsageError(f"`{name}` does not load.\n{text}")
    except UsageError as error:
        remedy = "If the tests need git-ignored files, list them under `carry` in the suite."
        raise UsageError(checkout.secrets.hide(f"{suite}: cannot load the tests: {error}\n\n{remedy}")) from None
    if not listing.cases:
        raise UsageError(f"{suite}: `{subject.label}` collects no test. Check the path, and `addopts` for -k or -m.")
    return listing


def give_to_base(checkout: Checkout, subject: Subject, commit: str, tree: Path, keep: ExitStack) -> BaseTests:
    """Replaces the tests in the base's `tree` with the candidate's. `keep` lasts as long as that tree."""
    theirs = checkout.tests
    assert theirs and subject.tests
    path = theirs.path
    if subject.tests.pytest:  # The tests may have moved since.
        places = (folder / subject.tests.pytest for folder in (checkout.suite.home, checkout.cwd))
        path = next((each.resolve() for each in places if (tree / checkout.relative(each)).exists()), path)
    try:
        own = list_tests(checkout, subject, commit, path, keep if checkout.keep else None)
    except UsageError:
        own = None
    copies = {file: file for file in theirs.files if not _is_same(checkout.root / file, tree / file)}
    configuration = None
    if (file := theirs.configuration) and not _is_same(checkout.root / file, tree / file):
        # A file such as pyproject.toml is also the code's, so the base keeps its own.
        copies[file] = file if file.name in _ONLY_FOR_PYTEST else file.with_name(f".agentlens-{file.name}")
        configuration = checkout.root / copies[file]
    gone = [file for file in (own.files if own else ()) if not (checkout.root / file).exists()]
    for file in (*gone, *copies.values()):
        if not (tree / file).parent.resolve().is_relative_to(tree.resolve()):
            raise UsageError(f"At the base, `{file.parent}` is a link that leads out of the repository.")
        remove(tree / file) if (tree / file).is_dir() else (tree / file).unlink(missing_ok=True)
    for source, target in copies.items():
        (tree / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(checkout.root / source, tree / target)
    if own and (copies or gone or own.errors or path != theirs.path):
        own.dismiss_collector()
    # Such an id may be another in each import, which would hide a break. Only a second import can tell.
    if any("[" in name for name in theirs.pieces.keys() - (own.pieces if own else ())):
        theirs.dismiss_collector()
    return BaseTests(own, subject, bool(copies or gone), configuration)


def _is_same(file: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(file, other, shallow=False)
