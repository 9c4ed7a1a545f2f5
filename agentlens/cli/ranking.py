"""`run` with several models or prompts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentlens.cli import options
from agentlens.cli.output import print_table, say, suggest, write


def rank(suite: Path, prompts: Sequence[Path], json_file: Path | None, given: dict[str, Any]) -> None:
    import msgspec

    from agentlens.cli.progress import progress
    from agentlens.commands import rank as job
    from agentlens.verdict.phrasing import amount, interval

    models = given.pop("models")
    with progress() as shown:
        standings = job.rank(suite, models, prompts, options.job_options(**given, progress=shown))
    if json_file:
        write(json_file, msgspec.json.format(msgspec.json.encode({"ranking": standings})).decode())
    rows = [("ID", "VARIANT", "PASS RATE", "AGAINST THE FIRST", "SCORE", "COST", "AGAINST THE FIRST", "LATENCY", "")]
    for each in standings:
        gap = each.pass_rate_gap
        remarks = ["clearly worse" if gap.high < 0 else "not clearly worse"] if gap else []
        remarks += [f"{each.beaten_by} did as well for less"] if each.beaten_by else []
        quality = (amount("pass_rate", each.pass_rate), interval("pass_rate", *(gap or (None, None))))
        cost = (amount("cost_usd", each.cost_usd), interval("cost_usd", *(each.cost_gap or (None, None))))
        score, latency = amount("score", each.score), amount("latency_ms", each.latency_ms)
        rows.append((str(each.experiment), each.name, *quality, score, *cost, latency, "; ".join(remarks)))
    print_table(rows)
    say("\nCost and latency are per trial. Each column's 95% intervals hold together, over every pair of variants.")
    if len(standings) > 1:
        pair = ("--candidate", standings[1].experiment, "--baseline", standings[0].experiment)
        suggest("compare", *pair, *options.in_store(given["db"]))
