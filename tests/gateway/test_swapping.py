"""--model reaches the provider, or the command is refused."""

import pytest
from shops import ASK, agent, suite

RUN = ("run", "suite.yaml")
TWO = ("--model", "openai:gpt-4o", "--model", "gpt-5")
FIXED = ASK + "def run(text): return ask(text)"
EMBEDDING = ASK + (
    "def run(text):\n"
    "    body = json.dumps({'model': 'text-embedding-3-small', 'input': text}).encode()\n"
    "    urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/embeddings', body)\n"
    "    return ask(text)\n"
    "if __name__ == '__main__': print(run(input()))"
)


def asked(model):
    return {request.json["model"] for request in model.requests}


@pytest.mark.parametrize("target", ["bot:run", "{command: [python, bot.py]}"])
def test_a_ranking_asks_each_model_and_leaves_embeddings_alone(project, model, target):
    model.trouble = lambda request: "embeddings" in request.path and (200, {"usage": {"prompt_tokens": 1}})
    model.reply = lambda text, request: text.upper() * (request["model"] == "gpt-5")
    project.write({"bot.py": EMBEDDING, "suite.yaml": suite(2, target)})
    assert project.agentlens(*RUN, *TWO, env=model.env).code == 0
    assert asked(model) == {"gpt-4o", "gpt-5", "text-embedding-3-small"}
    assert [trial.passed for each in (1, 2) for trial in project.trials(each).values()] == [False, False, True, True]


@pytest.mark.parametrize(
    ("code", "models", "words"),
    [
        (agent(), TWO, "made no model call"),
        (agent(), TWO[:2], "Nothing used --model openai:gpt-4o"),
        (FIXED, ("--model", "anthropic:claude-haiku-4-5"), "asked gpt-4o-mini"),
        (FIXED, ("--model", "compatible:m@http://elsewhere.invalid/v1"), "Nothing used"),
        (FIXED, ("--model", "retired"), "does not have"),
        (ASK + "def run(text, model): return ask(text)", TWO, "for both"),
    ],
    ids=["ranking", "one", "other api", "other address", "unknown", "ignored"],
)
def test_a_model_that_nothing_used_is_refused(project, model, code, models, words):
    model.trouble = lambda request: b"retired" in request.body and (404, {"error": {"message": "no such model"}})
    project.write({"bot.py": code, "suite.yaml": suite(2)})
    result = project.agentlens(*RUN, *models, env=model.env)
    assert result.code == 2 and words in result.stderr


@pytest.mark.parametrize(
    ("target", "ending"),
    [
        ("bot:run", "def run(text, model): return ask(text)"),
        ("{command: [python, bot.py, '{model}']}", "print(ask(input()))"),
        ("{command: [python, bot.py]}", "os.environ['AGENTLENS_MODEL']; print(ask(input()))"),
    ],
)
def test_an_agent_that_takes_the_model_decides_for_itself(project, model, target, ending):
    project.write({"bot.py": ASK + ending, "suite.yaml": suite(1, target)})
    assert project.agentlens(*RUN, "--model", "fast", env=model.env).code == 0 and asked(model) == {"gpt-4o-mini"}


def test_a_script_of_outputs_must_take_the_model(project):
    project.write({"suite.yaml": suite(1, "{outputs: {command: ['true'], path: out.json}}")})
    assert "Nothing would use --model" in project.agentlens(*RUN, *TWO).stderr
