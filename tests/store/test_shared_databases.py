"""Several writers at once, on SQLite and on a real PostgreSQL server."""

import subprocess
import time

import pytest
from postgres import postgres_server
from repos import COMMAND, clean_env
from shops import BREAK_C3, agent, start

from agentlens.core.trajectories import Trajectory
from agentlens.store import open_store


@pytest.fixture
def postgres():
    with postgres_server() as address:
        yield address


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_eight_writers_meet_a_new_database_and_all_succeed(project, request, kind):
    db = request.getfixturevalue(kind) if kind == "postgres" else str(project.root.parent / "shared.db")
    start(project, {"bot.py": agent("print('\\0')")}, cases=200)
    command = [*COMMAND, "run", "suite.yaml", "--set-baseline", "--db", db]
    writers = [subprocess.Popen(command, cwd=project.root, env=clean_env()) for _ in range(8)]
    assert [writer.wait() for writer in writers] == [0] * 8
    with open_store(db) as store:
        assert [len(list(store.trials(each))) for each in store.experiments()] == [200] * 8
    project.write({"bot.py": agent(BREAK_C3)})
    assert project.agentlens("check", "suite.yaml", "--baseline", "baseline", "--db", db).cases("regressed") == ["c3"]
    assert project.agentlens("experiments", "prune", "--keep", "1", "--older-than", "0", "--db", db).code == 0


def made(name, digest, age_s, case="a"):
    then = time.time() - age_s
    fields = {"stored_at": then, "answered_at": then, "answers": b"\0\xff", "requests": b"text"}
    return Trajectory(case=case, names=[name], digest=digest, openings=["first"], **fields)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_newest_distinct_trajectories_stay_until_they_expire(tmp_path, request, kind):
    db = request.getfixturevalue(kind) if kind == "postgres" else str(tmp_path / "store.db")
    with open_store(db, create=True) as store:
        store.trajectories("abandoned", 1).add([made("old", "d", 2 * 86_400)])
        writing = store.trajectories("shop", 14)
        writing.add([made(f"n{age}", f"d{age}", age) for age in range(50, 1, -1)])
        writing.add([made("twin", "d3", 1), made("other", "d3", 5 * 86_400, case="b"), made("now", "d", -1, case="c")])
        kept = store.trajectories("shop", 14).of_case("a")
        assert [each.names for each in kept[:3]] == [["twin", "n3"], ["n2"], ["n4"]] and len(kept) == 40
        assert [each.requests for each in kept] == [b"text"] * 5 + [None] * 35 and kept[0].answers == b"\0\xff"
        assert writing.of_case("c") == store.trajectories("abandoned", 14).of_case("a") == []
        assert [len(store.trajectories("shop", days).of_case("b")) for days in (14, 4)] == [1, 0]
