"""A change as hunks, on real repositories."""

import os
import random
from contextlib import ExitStack, chdir
from pathlib import Path

import pytest
from shops import start

from agentlens.core.options import Options
from agentlens.sides.checkout import Checkout
from agentlens.sides.subsets import Subsets


@pytest.fixture
def subsets_since(project):
    with chdir(project.root), ExitStack() as trees:
        yield lambda base: Subsets(Checkout(Path("suite.yaml"), Options()), base, trees)


def files_in(tree):
    paths = (path for path in tree.rglob("*") if ".git" not in path.parts and (path.is_symlink() or path.is_file()))
    return {
        str(path.relative_to(tree)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in paths
    }


def files_with(subsets, chosen):
    with subsets.side(chosen, "subset") as side:
        return files_in(side.tree)


def test_no_hunk_gives_the_base_and_all_give_the_working_tree(project, subsets_since):
    generator, root = random.Random(0), project.root

    def text():
        words = generator.choices(["a", "b", "c d", "", "é", "\f", "@@ -1 +1 @@", "x\ry"], k=generator.randrange(9))
        end = generator.choice(["\n", "\n", "\r\n"])
        return (end.join(words) + generator.choice([end, end, ""])).encode(generator.choice(["utf-8", "latin-1"]))

    def scramble():
        for number in range(60):
            path = root / f"file {number}\té.{'py' if number % 2 else 'md'}"
            path.unlink(missing_ok=True) if generator.random() < 0.15 else path.write_bytes(text())

    scramble()
    (root / "link").symlink_to("bot.py")
    (root / "image").write_bytes(b"\0one")
    moved = "".join(f"line {number}\n" for number in range(20))
    base = start(project, {"old/name.txt": moved, "swap": "file", "paws/inner": "x", "run.sh": "true\n"})
    before = files_in(root)
    scramble()
    project.commit()
    project.git("rm", "-rq", "old", "swap", "paws", "link")
    project.write(
        {"new.txt": moved.replace("line 7", "seven"), "swap/inner": "y", "paws": "z", "empty/__init__.py": ""}
    )
    (root / "link").symlink_to("suite.yaml")
    (root / "image").write_bytes(b"\0two")
    (root / "run.sh").chmod(0o755)

    subsets = subsets_since(base)
    assert files_with(subsets, []) == before
    assert files_with(subsets, range(len(subsets.hunks))) == files_in(root)
    edit = next(at for at, hunk in enumerate(subsets.hunks) if hunk.added == ["seven"])
    assert files_with(subsets, [edit]) == before | {"old/name.txt": (moved.replace("line 7", "seven").encode(), False)}


EDITS = {
    "prompt.md": (
        "Be brief.\nBe polite to all.",
        "Be brief.\nSpeak French.\nBe very polite to all.\nSign off.\n",
        [([], ["Speak French."]), (["Be polite to all."], ["Be very polite to all."]), ([], ["Sign off."])],
    ),
    "text.py": ('P = """\none\n"""\n', 'P = """\none\ntwo\nthree\n"""\n', [([], ["two"]), ([], ["three"])]),
    "parts.js": ("p = [\n]\n", "p = [\n  'a',\n  'b',\n]\n", [([], ["  'a',"]), ([], ["  'b',"])]),
    "code.py": ("a = 1\nb = 2\n", "a = 2\nb = 1\n", [(["a = 1", "b = 2"], ["a = 2", "b = 1"])]),
    "windows.txt": ("a\nb\nc\n", "a\r\nB\r\nc\r\n", [([], []), (["b"], ["B"])]),
}


@pytest.fixture
def edited(project, subsets_since):
    base = start(project, {name: old for name, (old, _, _) in EDITS.items()})
    for name, (_, new, _) in EDITS.items():
        (project.root / name).write_bytes(new.encode())
    return subsets_since(base)


def test_prose_is_cut_into_lines_and_code_is_not(edited):
    for name, (_, _, expected) in EDITS.items():
        assert sorted((it.removed, it.added) for it in edited.hunks if it.file.name.name == name) == sorted(expected)


def test_a_line_after_one_without_an_end_stays_a_line(edited):
    chosen = [at for at, hunk in enumerate(edited.hunks) if hunk.added == ["Sign off."]]
    assert files_with(edited, chosen)["prompt.md"][0] == b"Be brief.\nBe polite to all.\nSign off.\n"
