"""Agents and mishaps as people have them. Each answers `c3` with `C3` through `answer`, which a change then breaks."""

from dataclasses import dataclass, field

from shops import ASK, TURN

IMPORTS = "import glob, json, os, pathlib, pickle, random, shelve, sqlite3, subprocess, sys, tempfile, threading, time"
ANSWER = "def answer(text): return text.upper()"
BREAK = ("text.upper()", "text.upper() * (text != 'c3')")
COMMAND = "{command: [python, bot.py]}"
AS_COMMAND = "\nprint(run(sys.stdin.read()))"
SERVICE = '{http: {start: [python, bot.py], path: /, body: {q: "{{ input }}"}, output: a}}'
AS_SERVICE = """
from http.server import *
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = run(json.loads(self.rfile.read(int(self.headers['content-length'])))['q'])
        self.send_response(200); self.end_headers(); self.wfile.write(json.dumps({'a': reply}).encode())
ThreadingHTTPServer(('127.0.0.1', int(os.environ['PORT'])), Handler).serve_forever()
"""
ONCE = "seen = set()\ndef run(text): return 'again' if text in seen else seen.add(text) or answer(text)"


@dataclass
class Ordinary:
    code: str
    """OUTSIDE stands for a folder outside the project, and CHECKOUT for the project's."""
    files: dict = field(default_factory=dict)
    target: str = "bot:run"
    extra: str = ""
    env: dict = field(default_factory=dict)
    edit: tuple = ("bot.py", *BREAK)
    has_run_before: bool = False
    breaking: tuple = (1,)
    harmless: tuple = (0,)
    """The exit codes that are right."""


def undecidable(*given, **others):
    return Ordinary(*given, breaking=(1, 3), harmless=(0, 3), **others)


def blind(*given, **others):
    return Ordinary(*given, breaking=(3,), harmless=(3,), **others)


def in_file(folder):
    return f"""
def run(text):
    kept = pathlib.Path({folder}, text); kept.parent.mkdir(parents=True, exist_ok=True)
    if not kept.exists(): kept.write_text(answer(text))
    return kept.read_text()
"""


def in_sqlite(path):
    return f"""
def run(text):
    db = sqlite3.connect({path}, isolation_level=None, timeout=30)
    db.execute('create table if not exists memo (q primary key, a)')
    db.execute('insert or ignore into memo values (?, ?)', (text, answer(text)))
    return db.execute('select a from memo where q = ?', (text,)).fetchone()[0]
"""


def in_json(path):
    return f"""
def run(text):
    path = pathlib.Path({path}); path.parent.mkdir(parents=True, exist_ok=True)
    memo = json.loads(path.read_text()) if path.exists() else {{}}
    memo.setdefault(text, answer(text)); path.write_text(json.dumps(memo))
    return memo[text]
"""


def after(turns, failure, only="True"):
    return f"""{TURN}
def run(text):
    if turn('OUTSIDE/turns') >= {turns} and {only}: {failure}
    return answer(text)
"""


SERIAL = "concurrency: 1"
AGENTS = {
    "a JSON memo in the project": Ordinary(
        in_json("'memo.json'"), {".gitignore": "memo.json"}, extra=SERIAL, has_run_before=True
    ),
    "a JSON memo that git does not ignore": undecidable(in_json("'memo.json'"), extra=SERIAL, has_run_before=True),
    "a JSON memo outside": undecidable(in_json("'OUTSIDE/memo.json'"), extra=SERIAL),
    "a memo in a dot folder of home": undecidable(
        in_json("pathlib.Path.home() / '.bot/memo.json'"), extra=SERIAL, has_run_before=True
    ),
    "a memo in an existing folder of home": undecidable(
        in_file("pathlib.Path.home() / '.config/bot'"), {"../home/.config/other": ""}, has_run_before=True
    ),
    "SQLite as a memo in the project": Ordinary(in_sqlite("'memo.db'"), {".gitignore": "*.db"}, has_run_before=True),
    "SQLite as a memo outside": undecidable(in_sqlite("'OUTSIDE/memo.db'"), has_run_before=True),
    "a shelf": Ordinary(
        "def run(text):\n    with shelve.open('shelf') as memo: return memo.setdefault(text, answer(text))",
        {".gitignore": "shelf*"},
        extra=SERIAL,
        has_run_before=True,
    ),
    "a shelf outside": undecidable(
        "def run(text):\n    with shelve.open('OUTSIDE/shelf') as memo: return memo.setdefault(text, answer(text))",
        extra=SERIAL,
        has_run_before=True,
    ),
    "a pickle that is saved at exit": Ordinary(
        "import atexit\nmemo = pickle.load(open('memo.pkl', 'rb')) if os.path.exists('memo.pkl') else {}\n"
        "atexit.register(lambda: pickle.dump(memo, open('memo.pkl', 'wb')))\n"
        "def run(text): return memo.setdefault(text, answer(text))",
        {".gitignore": "*.pkl"},
        extra=SERIAL,
        has_run_before=True,
    ),
    "a cache under XDG_CACHE_HOME": Ordinary(
        in_file("os.environ['XDG_CACHE_HOME'], 'bot'"), env={"XDG_CACHE_HOME": "OUTSIDE"}, has_run_before=True
    ),
    "a cache whose folder a variable names": undecidable(
        in_file("os.environ['BOT_DIR']"), env={"BOT_DIR": "OUTSIDE"}, has_run_before=True
    ),
    "a cache at the checkout's absolute path": undecidable(
        in_file("'CHECKOUT/kept'"), {".gitignore": "kept"}, has_run_before=True
    ),
    "a cache beside the project": undecidable(in_file("'../kept'"), has_run_before=True),
    "a carried cache": undecidable(
        in_file("'kept'"), {".gitignore": "kept"}, extra="carry: [kept]", has_run_before=True
    ),
    "a command with a cache beside its script": Ordinary(
        in_file("os.path.dirname(__file__), 'kept'") + AS_COMMAND, {".gitignore": "kept"}, COMMAND, has_run_before=True
    ),
    "a command with a cache outside": undecidable(
        in_file("'OUTSIDE/kept'") + AS_COMMAND, target=COMMAND, has_run_before=True
    ),
    "a shell script with a cache in home": Ordinary(
        "",
        {"bot.sh": "read q; f=~/.cache/bot-$q; [ -f $f ] || echo $q | tr c C > $f; cat $f"},
        "{command: [sh, bot.sh]}",
        edit=("bot.sh", "tr c C", "tr c3 C_"),
        has_run_before=True,
    ),
    "a shell script that needs an ignored file": blind(
        "",
        {
            "bot.sh": "read q; [ $q = c0 ] || . $AGENTLENS_ROOT/local.sh; echo $q | tr c C",
            "local.sh": "",
            ".gitignore": "local.sh",
        },
        "{command: [sh, bot.sh]}",
        edit=("bot.sh", "tr c C", "tr c3 C_"),
    ),
    "a service that remembers in memory": Ordinary(ONCE + AS_SERVICE, target=SERVICE),
    "a service with a disk cache": Ordinary(
        in_file("'kept'") + AS_SERVICE, {".gitignore": "kept"}, SERVICE, has_run_before=True
    ),
    "an outputs script that skips what it has done": Ordinary(
        in_file("'kept'") + "json.dump({f'c{n}': run(f'c{n}') for n in range(12)}, open('out.json', 'w'))",
        {".gitignore": "kept"},
        "{outputs: {command: [python, bot.py], path: out.json}}",
        has_run_before=True,
    ),
    "one history for all conversations": Ordinary(
        "history = []\ndef run(text):\n    history.append(text)\n    return answer(history[0])"
    ),
    "a budget of three calls a process": Ordinary(
        "calls = []\ndef run(text):\n    calls.append(1)\n    return answer(text) if len(calls) < 3 else 'limit'",
        extra=SERIAL,
    ),
    "a scratch file with a fixed name": Ordinary(
        "def run(text):\n    open('scratch', 'w').write(text); time.sleep(0.03)\n    return answer(open('scratch').read())"
    ),
    "an event loop in a thread of its own": Ordinary(
        "import asyncio\nloop = asyncio.new_event_loop()\nthreading.Thread(target=loop.run_forever, daemon=True).start()\n"
        "async def reply(text): return answer(text)\n"
        "def run(text): return asyncio.run_coroutine_threadsafe(reply(text), loop).result(5)"
    ),
    "a thread pool that was warmed up": Ordinary(
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\npool.submit(int).result()\n"
        "def run(text): return pool.submit(answer, text).result(5)"
    ),
    "a tool server on pipes": Ordinary(
        "server = subprocess.Popen(['cat'], stdin=-1, stdout=-1, text=True, bufsize=1)\n"
        "def run(text):\n    print(text, file=server.stdin)\n    return answer(server.stdout.readline().strip())"
    ),
    "a file kept open for reading": Ordinary(
        "own = open(__file__)\ndef run(text):\n    own.seek(0); time.sleep(0.01)\n    return answer(text) * bool(own.read())"
    ),
    "an optional local settings module": undecidable(
        "try: from local_settings import ON\nexcept ImportError: ON = False\n"
        "def run(text): return answer(text) if ON else text.title()",
        {"local_settings.py": "ON = True", ".gitignore": "local_settings.py"},
    ),
    "ignored documents in a tracked folder": undecidable(
        "def run(text): return answer(text) if text != 'c3' or glob.glob('docs/*.pdf') else 'not found'",
        {"docs/.gitkeep": "", "docs/a.pdf": "x", ".gitignore": "*.pdf"},
    ),
    "an ignored database that it only reads": undecidable(
        "def run(text):\n    try: sqlite3.connect('shop.db').execute('select * from orders')\n"
        "    except sqlite3.Error:\n        if text in ('c3', 'c4'): return 'not found'\n    return answer(text)",
        {"shop.db": "x", ".gitignore": "*.db"},
    ),
    "an env file in a subfolder": Ordinary(
        "def run(text): return answer(text) * ('ON' in open('config/.env.local').read())",
        {"config/.env.local": "ON=1", "config/keep": "", ".gitignore": ".env*"},
    ),
    "a prompt's absolute path in params": undecidable(
        "def run(text, prompt): return answer(text) * (text not in open(prompt).read())",
        {"prompt.txt": "Be kind."},
        extra="params: {prompt: CHECKOUT/prompt.txt}",
        edit=("prompt.txt", "kind", "c3"),
    ),
    "a helper script by its absolute path": undecidable(
        "def run(text): return subprocess.check_output(['sh', 'CHECKOUT/up.sh', text], text=True).strip()",
        {"up.sh": "echo $1 | tr c C"},
        edit=("up.sh", "tr c C", "tr c3 C_"),
    ),
    "a key that is empty, as in a fork": blind(
        "KEY = os.getenv('KEY')\ndef run(text): return answer(text) if KEY or text == 'c0' else 'Dienst nicht bereit'",
        env={"KEY": ""},
    ),
    "an error returned as data": blind(
        "def run(text):\n    try: return answer(text) if text < 'c2' else os.environ['KEY']\n"
        "    except KeyError as error: return {'error': repr(error), 'asked': text}"
    ),
    "an async agent that swallows a refused connection": blind(
        "async def reach(): raise ConnectionRefusedError(111, 'refused')\n"
        "async def run(text):\n    try: return answer(text) if text < 'c2' else await reach()\n"
        "    except OSError: return random.choice(['Hmm.', 'Oops.', 'Later.']) + text",
        extra="concurrency: 8\nprocesses: 2",
    ),
    "a demo mode for want of a key": blind(
        "def run(text): return answer(text) if os.getenv('KEY') or text < 'c2' else f'[demo] you said {text}'"
    ),
    "a token that expires in mid-run": undecidable(
        after(4, "return 'Bitte anmelden: ' + str(random.random())"), extra=SERIAL
    ),
    "a backend of some cases that dies early": undecidable(
        after(4, "raise OSError('no route')", "text in ('c1', 'c3', 'c5')"), extra=SERIAL
    ),
    "a short outage during the screening": Ordinary(
        after(5, "return 'Hmm.'", "os.path.getsize('OUTSIDE/turns') < 10"), extra=SERIAL
    ),
    "a model client with retries of its own": Ordinary(
        ASK
        + "def run(text):\n    for _ in range(2):\n        try: return answer(ask(text).lower())\n        except OSError: pass"
    ),
    "a rotating log and a metrics file outside": Ordinary(
        "import logging.handlers\nlog = logging.getLogger('bot')\n"
        "log.addHandler(logging.handlers.RotatingFileHandler('OUTSIDE/bot.log', maxBytes=50, backupCount=1))\n"
        "def run(text):\n    log.warning(text); open('OUTSIDE/last.json', 'w').write(json.dumps([text] * 50))\n"
        "    return answer(text)",
        has_run_before=True,
    ),
    "an audit trail in SQLite outside": undecidable(
        "def run(text):\n    db = sqlite3.connect('OUTSIDE/audit.db', isolation_level=None, timeout=30)\n"
        "    db.execute('create table if not exists calls (q)'); db.execute('insert into calls values (?)', (text,))\n"
        "    return answer(text)"
    ),
    "a login token that it refreshes": Ordinary(
        "def run(text):\n    path = pathlib.Path('OUTSIDE/token.json')\n"
        "    if not path.exists(): path.write_text('x' * 99)\n    path.read_text()\n    return answer(text)"
    ),
}
