"""What prompts and judges send and read: images, lists of messages, and reasoning."""

import base64
import json

import pytest
from anthropic.types import ImageBlockParam
from openai.types.chat import ChatCompletionContentPartParam
from pydantic import TypeAdapter
from shops import CHECK, GATES

RUN = ("run", "suite.yaml")
PNG, JPEG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 20, b"\xff\xd8\xff\xe0" + bytes(range(99))
PNG_DATA, JPEG_DATA = (base64.b64encode(each).decode() for each in (PNG, JPEG))
PNG_URL, JPEG_URL = f"data:image/png;base64,{PNG_DATA}", f"data:image/jpeg;base64,{JPEG_DATA}"
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Bye"}]
ECHO = {"bot.py": "def run(given):\n    return given['reply']"}


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def text(words):
    return {"type": "text", "text": words}


def user(content):
    return {"role": "user", "content": content}


def run(project, model, cases, files, /, **settings):
    """The messages of each request, in the order of the cases."""
    project.write(files)
    (project.root / "a.png").write_bytes(PNG)
    cases = [{"id": f"c{number}", **case} for number, case in enumerate(cases)]
    project.write({"suite.yaml": json.dumps({"concurrency": 1, "cases": cases, **settings})})
    result = project.agentlens(*RUN, env=model.env)
    assert result.code != 2, result.stderr
    return [request.json["messages"] for request in model.requests]


def prompted(project, model, prompt, cases, file="p.md", name="openai:m"):
    return run(project, model, cases, {file: prompt}, agent={"prompt": file}, model=name)


def judged(project, model, replies, check=None):
    cases = [{"input": {"reply": reply}} for reply in replies]
    files = {**ECHO, "judge.md": "Is {{ output }} a chart?"}
    defaults = {"evaluators": [{"judge": check or {"prompt": "judge.md"}}]}
    return run(project, model, cases, files, agent="bot:run", judge="openai:m", defaults=defaults)


@pytest.mark.parametrize("prompt", ["Be brief.", "{{ input }}\n"])
def test_images_and_lists_of_messages_are_sent_as_what_they_are(project, model, prompt):
    linked = [text("This?"), {"type": "image_url", "image_url": {"url": "https://example.com/a", "detail": "low"}}]
    claude = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": JPEG_DATA}}
    cases = [
        ({"input": CHAT}, CHAT),
        ({"input": linked}, [user(linked)]),
        ({"input": JPEG_URL}, [user([image(JPEG_URL)])]),
        ({"input": [user([claude, text("This?")])]}, [user([image(JPEG_URL), text("This?")])]),
        ({"input": "This?", "images": "a.png"}, [user([image(PNG_URL), text("This?")])]),
        ({"input": CHAT, "images": ["a.png"]}, [*CHAT[:2], user([image(PNG_URL), text("Bye")])]),
        ({"input": [{"role": "chef", "content": "x"}]}, [user('[{"role": "chef", "content": "x"}]')]),
        ({"input": "a.png \ufffchttps://example.com/a\ufffc"}, [user("a.png https://example.com/a")]),
    ]
    sent = prompted(project, model, prompt, [case for case, _ in cases])
    preamble = [] if "{{" in prompt else [{"role": "system", "content": prompt}]
    assert sent == [preamble + messages for _, messages in cases]
    TypeAdapter(list[ChatCompletionContentPartParam]).validate_python(sent[4][-1]["content"])


def test_a_template_places_images_and_earlier_messages(project, model):
    chat = '- {role: user, content: "{{ history }}"}\n- {role: user, content: "Is {{ photo }}like it?"}'
    case = {"input": {"history": CHAT[:2], "photo": JPEG_URL}, "images": "a.png", "turns": [[image(JPEG_URL)]]}
    first, second = prompted(project, model, chat, [case], file="p.yaml")
    assert first == [*CHAT[:2], user([image(PNG_URL), text("Is "), image(JPEG_URL), text("like it?")])]
    assert second[:3] == first and second[-1] == user([image(JPEG_URL)])


def test_claude_gets_an_image_in_its_own_shape(project, model):
    (sent,) = prompted(project, model, "Be brief.", [{"input": "This?", "images": "a.png"}], name="anthropic:m")
    block = TypeAdapter(ImageBlockParam).validate_python(sent[0]["content"][0])
    assert block["source"] == {"type": "base64", "media_type": "image/png", "data": PNG_DATA}


def test_another_image_under_the_same_name_is_a_changed_case(project):
    suite = "agent: bot:run\ncases:\n- {id: a, input: x, images: a.png}\n- {id: b, input: x, images: b.png}"
    for name in ("a.png", "b.png"):
        (project.root / name).write_bytes(PNG)
    project.commit({"bot.py": "def run(given):\n    return given", "suite.yaml": suite, "gates.yaml": GATES})
    (project.root / "a.png").write_bytes(JPEG)
    assert project.agentlens(*CHECK).report["changed_cases"] == ["a"]


def test_a_judge_sees_the_images_of_an_output_in_any_shape(project, model):
    model.reply = lambda text, request: '{"pass": true}'
    gemini = {"inline_data": {"data": base64.urlsafe_b64encode(PNG).decode()}}
    mcp = [text("Here"), {"type": "image", "data": PNG_DATA, "mimeType": "image/png"}]
    sent = judged(project, model, [PNG_URL, f"![chart]({PNG_URL})", {"b64_json": PNG_DATA}, gemini, mcp])
    assert sent[0][1] == user([text("Is "), image(PNG_URL), text(" a chart?")])
    for _, message in sent:
        before, shown, after = message["content"]
        assert shown == image(PNG_URL) and len(before["text"] + after["text"]) < 60
    assert [trial.passed for trial in project.trials().values()] == [True] * 5


def test_a_judge_gets_what_stands_beside_an_image(project, model):
    model.reply = lambda text, request: '{"pass": true}'
    product = [{"type": "image", "url": "https://example.com/a"}, {"type": "text", "text": "a", "note": "rude"}]
    listing, captioned = judged(project, model, [product, [image(PNG_URL) | {"caption": "rude"}]])
    assert "https://example.com/a" in listing[1]["content"] and "rude" in listing[1]["content"]
    assert "rude" in captioned[1]["content"][-1]["text"]


def test_a_judge_gets_no_other_base64_and_no_secret(project, model):
    model.reply = lambda text, request: '{"pass": true}'
    report, key = base64.b64encode(b"%PDF" + bytes(range(256)) * 99).decode(), model.env["OPENAI_API_KEY"]
    replies = [{"text": f"Use {key}", "chart": PNG_URL, "pdf": report}, f"data:application/pdf;base64,{report}"]
    ((_, message),) = judged(project, model, replies, "It helps.")
    words = "".join(part.get("text", "") for part in message["content"])
    assert image(PNG_URL) in message["content"] and "33,800 characters of Base64, left out" in words
    assert len(words) < 400 and key not in words
    assert 'not "data:application/pdf;base64,…"' in project.trials()["c1"].unscored


def test_the_answer_is_graded_and_the_trace_keeps_the_reasoning(project, model):
    replies = {"a": "<think>I could APPROVE.</think>DENY", "b": "<think>I could say"}
    model.reply = lambda text, request: replies[text]
    cases = [{"input": each, "evaluators": [{"not_contains": "APPROVE"}]} for each in replies]
    prompted(project, model, "Decide.", cases)
    answered, unfinished = project.trials().values()
    assert (answered.passed, answered.trace.output) == (True, "DENY")
    assert answered.trace.model_calls[0].reasoning == "I could APPROVE."
    assert (unfinished.passed, unfinished.trace.error) == (False, "the model gave no answer")


@pytest.mark.parametrize(
    ("finish", "verdicts"),
    [("stop", [None, None, False, True]), ("length", [None] * 4), ("content_filter", [None] * 4)],
)
def test_a_judges_draft_is_no_verdict(project, model, finish, verdicts):
    draft = '<think>\n{"pass": true}\n'
    replies = [draft, draft + "</think>", draft + '</think>{"pass": false}', '{"pass": true}']
    model.finish, model.reply = finish, lambda text, request: replies[int(text[3])]
    judged(project, model, range(4))
    assert [trial.passed for trial in project.trials().values()] == verdicts


def test_json_in_a_code_fence_is_unwrapped_on_request(project):
    checks = [{"exact_match": {"a": 1}}, {"json_schema": {"type": "object"}}, {"number": 1, "field": "a"}]
    reply = {"reply": 'Sure:\n```json\n{"a": 1}\n```'}
    cases = [
        {"id": str(it), "input": reply, "evaluators": [each | {"unfence": it} for each in checks]} for it in (1, 0)
    ]
    project.write({**ECHO, "suite.yaml": json.dumps({"agent": "bot:run", "cases": cases})})
    project.agentlens(*RUN)
    assert {name: trial.score for name, trial in project.trials().items()} == {"1": 1, "0": 0}
