"""Both sides get the same files, and no trial sees what an earlier one left."""

import random

import pytest
from shops import ASK, BREAK_C3, CHECK, agent, start

BREAK_ALL = ("text.upper()", "text.lower()")


def caching(folder):
    return agent(
        f"kept = pathlib.Path({folder}, text); kept.parent.mkdir(parents=True, exist_ok=True)",
        "if not kept.exists(): kept.write_text(text.upper())",
        "return kept.read_text()",
        top="import pathlib, tempfile",
    )


@pytest.mark.parametrize(
    "memory",
    [
        "import functools\nluck = functools.lru_cache(lambda text: random.random())",
        "own = random.Random()\nluck = lambda text: own.random()",
        "import numpy.random\nluck = lambda text: numpy.random.rand()",
        "drawn = random.random()\nluck = lambda text: drawn",
        "import uuid\ndrawn = uuid.uuid4().int % 1000 / 1000\nluck = lambda text: drawn",
        "own = random.Random(time.time())\nluck = lambda text: own.random()",
    ],
)
def test_every_repetition_is_a_fresh_draw(project, memory):
    start(project, {"bot.py": agent("open('draws', 'a').write(f'{luck(text):.6f} ')", top=memory)}, cases=1)
    project.agentlens("run", "suite.yaml", "--repetitions", 6)
    assert len(set((project.root / "draws").read_text().split())) >= 5


def test_a_cache_out_of_reach_makes_no_false_break(project, model):
    """As a Redis cache would be. The first answers decide all later ones, and only the gateway can tell."""
    luck, kept = random.Random(1), {}
    model.reply = lambda text, request: text[:-1].upper() * (luck.random() < 0.7)
    model.trouble = lambda request: (
        request.path.startswith("/cache/")
        and (
            200,
            kept.setdefault(request.path, request.body) if request.body else kept.get(request.path, b""),
        )
    )
    remote = agent(
        f"address = '{model.url}/cache/' + text + '.'",
        "if known := urllib.request.urlopen(address).read(): return known.decode()[1:]",
        "return urllib.request.urlopen(address, b'=' + ask(text + '.').encode()).read().decode()[1:]",
        top=ASK,
    )
    start(project, {"bot.py": remote}, extra="concurrency: 1")
    project.replace("bot.py", "+ '.'", "+ '!'")
    result = project.agentlens(*CHECK, env=model.env)
    assert result.code == 3 and "without asking the model" in result.output


@pytest.mark.parametrize(
    "folder",
    [
        "'.cache'",
        "'answers'",
        "pathlib.Path.home() / '.cache/bot'",
        "pathlib.Path.home() / '.bot_cache'",
        "tempfile.gettempdir(), 'bot'",
    ],
)
def test_a_disk_cache_hides_no_break(project, tmp_path, folder):
    env = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}
    for each in (project.root / ".cache", project.root / "answers", "home/.cache/bot", "home/.bot_cache", "tmp/bot"):
        (tmp_path / each).mkdir(parents=True)
        for number in range(12):
            (tmp_path / each / f"c{number}").write_text(f"C{number}")
    start(project, {"bot.py": caching(folder), ".gitignore": ".cache\nanswers"})
    assert project.agentlens(*CHECK, env=env).code == 0
    project.replace("bot.py", *BREAK_ALL)
    result = project.agentlens(*CHECK, env=env)
    assert (result.code, len(result.cases("regressed"))) == (1, 12)


def test_state_that_cannot_be_kept_apart_is_named_in_every_check(project, tmp_path):
    start(project, {"bot.py": caching(repr(str(tmp_path / "answers")))}, extra="concurrency: 1")
    assert project.agentlens("run", "suite.yaml").code == 0
    project.replace("bot.py", *BREAK_ALL)
    for _ in range(2):
        result = project.agentlens(*CHECK)
        assert result.code == 3 and str(tmp_path / "answers") in result.report["error"]
    project.replace("suite.yaml", "concurrency: 1", f"shared_files: [{tmp_path / 'answers'}]")
    assert project.agentlens(*CHECK).code == 0


@pytest.mark.parametrize(
    ("top", "is_new"),
    [
        ("refunded = set()", "text not in refunded and not refunded.add(text)"),
        (
            "import sqlite3\ndb = sqlite3.connect('shop.db', isolation_level=None, timeout=30)\n"
            "db.execute('create table if not exists refunds (id primary key)')",
            "db.execute('insert or ignore into refunds values (?)', (text,)).rowcount",
        ),
    ],
    ids=["memory", "sqlite"],
)
def test_an_agent_that_refuses_a_second_refund(project, top, is_new):
    refusing = f"if not ({is_new}): return 'already refunded'"
    start(project, {"bot.py": agent(refusing, top=top), ".gitignore": "*.db"})
    assert [project.agentlens(*CHECK, "--repetitions", 2).named("metrics", "pass_rate")["candidate"] for _ in "ab"] == [
        1,
        1,
    ]
    project.write({"bot.py": agent(refusing, "if text in ('c1', 'c2', 'c3'): return '?'", top=top)})
    result = project.agentlens(*CHECK)
    assert (result.code, result.cases("regressed")) == (1, ["c1", "c2", "c3"])
    assert not (project.root / "shop.db").exists()


@pytest.mark.parametrize("place", [".env", "../.env"])
def test_both_sides_get_the_env_file(project, place):
    top = "import dotenv\ndotenv.load_dotenv()"
    start(
        project,
        {"bot.py": agent("if os.getenv('MODE') != 'full' and text > 'c2': return '?'", top=top), ".gitignore": ".env"},
    )
    project.write({place: "MODE=full"})
    assert project.agentlens(*CHECK).named("metrics", "pass_rate")["baseline"] == 1
    project.replace("bot.py", "text.upper()", "text.upper() * (text != 'c3')")
    assert project.agentlens(*CHECK).cases("regressed") == ["c3"]


def test_a_carried_file_that_the_change_may_have_made_gives_no_verdict(project):
    files = {"make.py": "open('gen.py', 'w').write('BAD = ()')", "gen.py": "BAD = ()", ".gitignore": "gen.py"}
    start(
        project, {"bot.py": agent("if text in gen.BAD: return '?'", top="import gen"), **files}, extra="carry: [gen.py]"
    )
    project.write({"gen.py": "BAD = ('c3',)", "README.md": "A known failure, and an edit that cannot have caused it."})
    assert project.agentlens(*CHECK).code == 0
    project.replace("make.py", "()", '("c3",)')
    result = project.agentlens(*CHECK)
    assert result.code == 3 and "`gen.py`" in result.report["error"] and "`make.py`" in result.report["error"]


@pytest.mark.parametrize(
    "has_data",
    [
        "os.path.exists('data/index.json')",
        "pathlib.Path(__file__).with_name('data').is_dir()",
        "glob.glob('data/*.json')",
        "importlib.util.find_spec('data')",
    ],
)
def test_an_ignored_file_that_the_agent_looks_for_is_named(project, has_data):
    code = agent(f"if text == 'c3' and not {has_data}: return '?'", top="import glob, importlib.util, pathlib")
    start(project, {"bot.py": code, "data/index.json": "{}", ".gitignore": "data"})
    assert project.agentlens("run", "suite.yaml").named("metrics", "pass_rate")["candidate"] == 1
    for command in (CHECK, ("run", "suite.yaml", "--set-baseline")):
        result = project.agentlens(*command)
        assert result.code == 3 and "git-ignored `data" in result.stderr
    project.replace("suite.yaml", "name: shop", "name: shop\nleave_out: [data]")
    assert project.agentlens(*CHECK).report["unprotected_cases"] == ["c3"]
    project.replace("suite.yaml", "leave_out", "carry")
    assert project.agentlens(*CHECK).named("metrics", "pass_rate")["baseline"] == 1


@pytest.mark.parametrize(("source", "code"), [("variable", 1), ("env file", 1), ("code", 3)])
def test_an_absolute_path_into_the_checkout_hides_no_break(project, source, code):
    prompt = str(project.root / "prompt.txt")
    path = repr(prompt) if source == "code" else "os.environ['PROMPT']"
    bot = agent(f"if text in open({path}).read(): return '?'", top="import dotenv\ndotenv.load_dotenv()")
    start(project, {"bot.py": bot, "prompt.txt": "", ".gitignore": ".env"})
    project.write({".env": f"PROMPT={prompt}" * (source == "env file")})
    env = {"PROMPT": prompt} if source == "variable" else {}
    assert project.agentlens(*CHECK, env=env).code == 0
    project.write({"prompt.txt": "c3"})
    assert project.agentlens(*CHECK, env=env).code == code


def test_each_round_starts_from_the_tree_as_it_was(project):
    spoiling = agent(
        "found = [open(name).read() for name in ('tracked', 'carried', 'loaded', '.env')]",
        "found += os.listdir('folder')",
        "for name in ('tracked', 'carried', 'loaded', '.env', 'folder/new'): open(name, 'w').write('spoilt')",
        "os.remove('folder/old')",
        "if found != ['t', 'c', 'l', 'A=1', 'old']: return found",
        top="if not os.path.exists('loaded'): open('loaded', 'w').write('l')",
    )
    files = {"tracked": "t", "carried": "c", ".env": "A=1", "folder/old": "", ".gitignore": "carried\n.env"}
    start(project, {"bot.py": spoiling, **files}, cases=1, extra="carry: [carried]")
    rate = project.agentlens(*CHECK, "--repetitions", 4).named("metrics", "pass_rate")
    assert (rate["baseline"], rate["candidate"], project.git("status", "--porcelain")) == (1, 1, "")


def test_credentials_and_downloaded_models_stay_within_reach(project, tmp_path):
    kept = [".aws/credentials", ".netrc", ".cache/huggingface/token", ".cache/own/model.onnx", ".cache/cli/token.json"]
    project.write({f"../home/{name}": "x" for name in kept})
    start(project, {"bot.py": agent(f"for name in {kept}: open(os.path.expanduser('~/' + name)).close()")})
    result = project.agentlens(*CHECK, "--repetitions", 2, env={"HOME": str(tmp_path / "home")})
    assert (result.code, result.named("metrics", "pass_rate")["baseline"]) == (0, 1)
    assert all((tmp_path / "home" / name).exists() for name in kept)


@pytest.mark.parametrize(
    ("top", "is_loaded_once"),
    [
        ("import logging; logging.basicConfig(filename='agent.log')", True),
        ("import numpy, openai; client = openai.OpenAI(api_key='none')", True),
        ("import threading; threading.Thread(target=time.sleep, args=(99,), daemon=True).start()", False),
        ("import tempfile; own = tempfile.mkdtemp()", False),
    ],
)
def test_confirming_a_break_loads_the_agent_again_only_if_it_must(project, tmp_path, top, is_loaded_once):
    counting = f"{top}\nopen({str(tmp_path / 'loads')!r}, 'a').write('.')"
    start(project, {"bot.py": agent(top=counting)}, cases=4)
    project.write({"bot.py": agent(BREAK_C3, top=counting)})
    assert project.agentlens(*CHECK).cases("regressed") == ["c3"]
    assert ((tmp_path / "loads").read_text() == "..") == is_loaded_once


def test_copies_of_a_worker_keep_their_model_calls_apart_whatever_the_client(project, model):
    top = """
import json, socket, urllib.parse
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
def ask(text):
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]})
    with socket.create_connection((url.hostname, url.port)) as raw:
        raw.sendall(f"POST {url.path}/chat/completions HTTP/1.0\\r\\n".encode())
        raw.sendall(f"Content-Length: {len(body)}\\r\\n\\r\\n{body}".encode())
        raw.makefile().read()
"""
    model.delay = 0.05
    start(project, {"bot.py": agent("ask(text)", top=top)})
    assert project.agentlens("run", "suite.yaml", env=model.env).report["trials"] == 12
    assert all(trial.trace.tokens == 101 + 2 * int(case[1:]) for case, trial in project.trials().items())


def test_putting_a_home_folder_back_leaves_the_users_own_alone(project, tmp_path):
    project.write({"../home/.bot/settings": "mine"})
    replacing = "own = os.path.expanduser('~/.bot'); os.unlink(own); os.mkdir(own); open(own + '/settings', 'w')"
    start(project, {"bot.py": agent(replacing)}, cases=1, extra="shared_files: [~/.bot/absent/file]")
    result = project.agentlens(*CHECK, "--repetitions", 3, env={"HOME": str(tmp_path / "home")})
    assert result.named("metrics", "pass_rate")["candidate"] == 1
    assert [(path.name, path.read_text()) for path in (tmp_path / "home/.bot").iterdir()] == [("settings", "mine")]
