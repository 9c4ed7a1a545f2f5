"""What fresh trials and private trees cost: python -m benchmarks.fresh_starts. See docs/two-sides.md."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

IMPORT_S = 5
FILES = 20_000
_SUITE = "agent: bot:run\ncases:\n" + "".join(f"  - {{id: c{n}, input: c{n}, expected: C{n}}}\n" for n in range(12))


def checks(import_s: float, files: int) -> tuple[float, float]:
    """The seconds that `check` takes on a harmless change, and on one that breaks a case."""
    with TemporaryDirectory() as folder:
        root, code = Path(folder, "shop"), f"import time\ntime.sleep({import_s})\ndef run(text): return text.upper()"
        for number in range(max(files, 1)):
            (root / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (root / f"{number // 100}/{number}.txt").write_text(f"{number} " * 200)
        (root / "suite.yaml").write_text(_SUITE)
        (root / "bot.py").write_text(code)
        author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
        for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "start"]):
            subprocess.run(["git", *author, *words], cwd=root, check=True)

        def seconds(change: str) -> float:
            (root / "bot.py").write_text(code + change)
            command, started = (
                [sys.executable, "-m", "agentlens", "check", "suite.yaml", "--fresh"],
                time.perf_counter(),
            )
            subprocess.run([*command, "--base", "main"], cwd=root, check=True, capture_output=True)
            return time.perf_counter() - started

        return seconds("  # harmless"), seconds(" * (text != 'c3')")


if __name__ == "__main__":
    print("| Project | Harmless change | One case broken | Ratio |\n|---|--:|--:|--:|")
    rows = {"Small": (0, 0), f"An import of {IMPORT_S} s": (IMPORT_S, 0), f"{FILES:,} files": (0, FILES)}
    for name, project in rows.items():
        harmless, broken = checks(*project)
        print(f"| {name} | {harmless:.2f} s | {broken:.2f} s | {broken / harmless:.2f} |")
