"""A pytest suite that uses the real DeepEval, pydantic-evals and the usual plugins."""

import json

import pytest
from frameworks.conftest import INSTALLED, NO_TELEMETRY
from model_server import Model
from shops import GATES

ENV = NO_TELEMETRY | {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "VIRTUAL_ENV": str(INSTALLED / "pytest")}
FILES = {
    "suite.yaml": "agent: {pytest: tests}",
    "gates.yaml": GATES,
    "pyproject.toml": """
        [tool.pytest.ini_options]
        addopts = "-x -n 2 --cov=app --cov-fail-under=100 --reruns 3 --timeout 60"
        asyncio_mode = "auto"
    """,
    "app.py": """
        from openai import OpenAI

        def answer(text):
            messages = [{"role": "user", "content": text}]
            return OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content
    """,
    "tests/test_judged.py": """
        from deepeval import assert_test
        from deepeval.metrics import GEval
        from deepeval.test_case import LLMTestCase, LLMTestCaseParams
        from app import answer

        def test_deepeval():
            seen = [LLMTestCaseParams.ACTUAL_OUTPUT]
            loud = GEval(name="Loud", evaluation_steps=["Is it loud?"], evaluation_params=seen, model="gpt-4o-mini")
            assert_test(LLMTestCase(input="refund", actual_output=answer("refund")), [loud])
    """,
    "tests/test_dataset.py": """
        from pydantic_evals import Case, Dataset
        from pydantic_evals.evaluators import EqualsExpected
        from app import answer

        def test_pydantic_evals():
            cases = [Case(inputs=word, expected_output=word.upper()) for word in ("refund", "hello")]
            report = Dataset(name="words", cases=cases, evaluators=[EqualsExpected()]).evaluate_sync(answer)
            assert report.averages().assertions == 1
    """,
    "tests/test_plugins.py": """
        import asyncio, pytest, pytest_asyncio
        from app import answer
        tries = []

        @pytest_asyncio.fixture(scope="session", loop_scope="session")
        async def loop():
            yield asyncio.get_running_loop()

        @pytest.mark.asyncio(loop_scope="session")
        @pytest.mark.parametrize("word", ["a", "b"])
        async def test_async(loop, word):
            assert asyncio.get_running_loop() is loop
            assert await asyncio.to_thread(answer, word) == word.upper()

        @pytest.mark.flaky(reruns=5)
        def test_second_try():
            tries.append(1)
            assert len(tries) > 1
    """,
}


def reply(text, request):
    is_judge = "Is it loud?" in text
    return json.dumps({"score": 10 * ("REFUND" in text), "reason": "by its letters"}) if is_judge else text.upper()


@pytest.mark.skipif(not (INSTALLED / "pytest").exists(), reason="run `make test-frameworks`")
def test_a_harmless_and_a_breaking_change(project):
    project.commit(FILES)
    arguments = "check", "suite.yaml", "--base", "HEAD", "--gates", "gates.yaml", "-v"
    with Model(reply) as model:
        project.write({"notes.txt": "harmless"})
        harmless = project.agentlens(*arguments, env=model.env | ENV)
        assert harmless.code == 0, harmless.output
        assert "loads the agent anew" not in harmless.output
        assert harmless.report["unprotected_cases"] == ["tests/test_plugins.py::test_second_try"]
        calls = {name.partition("::")[2]: len(trial.trace.model_calls) for name, trial in project.trials().items()}
        assert (calls["test_deepeval"], calls["test_pydantic_evals"], calls["test_async[a]"]) == (2, 2, 1)
        both = (*project.trials(1).values(), *project.trials(2).values())
        assert [call.source for trial in both for call in trial.trace.model_calls].count("shared") == 6

        project.replace("app.py", '"content": text', '"content": text.replace("refund", "no")')
        broken = project.agentlens(*arguments, env=model.env | ENV)
    assert sorted(broken.cases("regressed")) == [
        "tests/test_dataset.py::test_pydantic_evals",
        "tests/test_judged.py::test_deepeval",
    ], broken.output
    assert "by its letters" in broken.output
    assert not project.git("status", "--porcelain", "--", ":!app.py", ":!notes.txt")
