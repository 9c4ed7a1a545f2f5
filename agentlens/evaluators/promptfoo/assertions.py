"""What each of promptfoo's assertions decides."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from msgspec import structs

from agentlens.core.javascript import parsed, plain, to_json, to_text
from agentlens.core.nunjucks import TemplateError, render
from agentlens.evaluators.base import CannotScore, Outcome, Question, Read, Sample, Services
from agentlens.evaluators.judges import Judge, Rubric, final_object
from agentlens.evaluators.patterns import search
from agentlens.evaluators.promptfoo import JUDGED_TYPES, Assertion, Promptfoo, Script, Service, measures
from agentlens.evaluators.structure import JsonSchema
from agentlens.worker.scripts import ATTEMPT, ScriptError, provider_request

_NOT_JSON = object()
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_calls"}
_OWN_VERDICT = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "pass": {"type": "boolean"}, "score": {"type": "number"}},
    "required": ["reason", "pass", "score"],
    "additionalProperties": False,
}
_FACTUALITY = (
    "The output does not contradict this reference. It may say less or more, or differ in ways that leave the facts"
    " alone.\nReference: "
)


class Result(NamedTuple):
    passed: bool
    score: float
    reason: str
    flips: bool = True
    """Whether `not-` turns the score round too."""


@dataclass(frozen=True)
class Test:
    """One assertion, and what it looks at."""

    assertion: Assertion
    output: Any
    context: dict[str, Any]
    sample: Sample
    needs_grade: bool

    @property
    def text(self) -> str:
        return to_text(self.output)

    @property
    def value(self) -> Any:
        return plain(self.assertion.value)

    @property
    def judged_variables(self) -> dict[str, Any]:
        data = parsed(self.text)
        return {**self.context["vars"], "output": data if isinstance(data, dict) else self.output, "rubric": self.value}

    def threshold(self, usual: float) -> float:
        return usual if self.assertion.threshold is None else self.assertion.threshold

    def reaching(self, score: float, usual_threshold: float, flips: bool = True) -> Result:
        threshold = self.threshold(usual_threshold)
        return Result(score >= threshold, score, f"scored {score:.3g} against a threshold of {threshold:g}", flips)

    async def run(self, request: dict[str, Any]) -> Any:
        reply = await self.sample.services.call(ATTEMPT, {"request": request})
        if "raised" in reply:
            raise ScriptError(reply["raised"])
        return reply["returned"]

    async def call(self, code: str | Script | dict[str, Any], usual_function: str, /, **arguments: Any) -> Any:
        where = {"code": code} if isinstance(code, str) else _located(code) if isinstance(code, Script) else code
        arguments = arguments or {"output": self.output, "context": self.context}
        return await self.run(where | {"usual_function": usual_function, "arguments": arguments})


def _located(script: Script) -> dict[str, Any]:
    return {"file": str(script.file), "function": script.function}


async def outcome_of(assertion: Promptfoo, sample: Sample) -> Outcome:
    details, output = sample.trace.details or _details_of_model_call(sample), plain(sample.output)
    variables = plain(details["vars"])
    context = {
        "vars": variables,
        "prompt": details["prompt"],
        "test": {"vars": variables, "metadata": plain(dict(sample.metadata))},
        "providerResponse": {**details["response"], "output": output},
        "metadata": details["response"].get("metadata"),
    }
    result = await _decide(Test(assertion, output, context, sample, assertion.decides_by_score))
    if assertion.decides_by_score and not 0 <= result.score <= 1:
        raise CannotScore(f"the score {result.score:g} counts towards a threshold, so it must be from 0 to 1")
    return Outcome(min(max(result.score, 0), 1), result.passed, result.reason)


def _details_of_model_call(sample: Sample) -> dict[str, Any]:
    call = sample.trace.model_calls[-1] if sample.trace.model_calls else None
    messages = call.messages if call else []
    prompt = messages[0].get("content") if len(messages) == 1 else to_json(messages, indent=2) * bool(messages)
    response = {"finishReason": call and call.finish, "cost": sample.trace.cost_usd}
    return {"prompt": prompt, "vars": sample.input, "response": response}


async def _decide(test: Test) -> Result:
    assertion = test.assertion
    test = replace(test, context={**test.context, "config": plain(assertion.config)})
    try:
        if code := assertion.transform:
            output = await test.call(code, "get_transform")
            if output is None:
                raise ScriptError("the transform returned nothing")
            test = replace(test, output=output)
        found: Any = TYPES[assertion.kind](test)
        found = await found if inspect.isawaitable(found) else found
    except ScriptError as error:
        return Result(False, 0, str(error))
    if not isinstance(found, Result):
        wanted = "" if test.value is None else f" {to_json(test.value):.80}"
        reason = f"{assertion.kind}{wanted} {'holds' if found else 'does not hold'} for {to_json(test.output):.200}"
        found = Result(bool(found), float(bool(found)), reason)
    if assertion.kind == assertion.type:
        return cast(Result, found)
    reason = f"{'not allowed' if found.passed else 'as required'}: {found.reason}"
    return Result(not found.passed, 1 - found.score if found.flips else found.score, reason)


async def _script(test: Test) -> Result:
    is_python, script, threshold = test.assertion.kind == "python", test.assertion.script, test.assertion.threshold
    code = _located(script) if script else {"python" if is_python else "code": to_text(test.value)}
    returned = await test.call(code, "get_assert")
    if is_python and isinstance(returned, str):
        returned = parsed(returned.lower() if returned in ("True", "False") else returned, returned)
    name = script.file.name if script else " ".join(to_text(test.value).split())
    reason = f"`{name:.80}` returned {returned!r:.120}"
    if isinstance(returned, bool):
        return Result(returned, float(returned), reason)
    if isinstance(returned, int | float):
        return Result(returned > 0 if threshold is None else returned >= threshold, returned, reason, flips=False)
    if not (isinstance(returned, dict) and {"pass", "pass_"} & set(returned)):
        raise ScriptError(f"{reason}, not a boolean, a number or {{pass, score, reason}}")
    passed = bool(returned.get("pass", returned.get("pass_")))
    score = returned.get("score", float(passed))
    is_short = is_python and threshold is not None and score < threshold
    return Result(passed and not is_short, score, str(returned.get("reason") or reason), flips=False)


async def _assert_set(test: Test) -> Result:
    threshold = test.assertion.threshold
    test = replace(test, needs_grade=test.needs_grade or threshold is not None)
    members = getattr(test.assertion, "members", ())
    results = [(each.weight, await _decide(replace(test, assertion=each))) for each in members]
    total = sum(weight for weight, _ in results)
    score = sum(weight * result.score for weight, result in results) / total if total else 0
    failures = [result.reason for weight, result in results if weight and not result.passed]
    passed = not failures if threshold is None else score >= threshold
    return Result(passed, score, "; ".join([f"scored {score:.3g}", *failures]))


def judge_options(kind: str, value: Any, threshold: float | None, needs_grade: bool) -> dict[str, Any]:
    """Of a `judge`, or with a threshold of a `rubric`."""
    criteria = _FACTUALITY * kind.endswith("factuality") + to_text(value)
    if kind == "g-eval" or (kind == "llm-rubric" and (needs_grade or threshold is not None)):
        usual = 0.7 if kind == "g-eval" else 0.5
        return {"criteria": criteria, "threshold": usual if threshold is None else threshold}
    return {"criteria": criteria}


class _OwnJudge(NamedTuple):
    """A script or a service. It stands in for a trial's services, of which a judge uses only this one."""

    test: Test

    async def judge(self, question: Question, read: Callable[[str], Read]) -> Read:
        assertion, prompt = self.test.assertion, to_json(question.messages, indent=2)
        try:
            if assertion.script:
                options = {"id": assertion.script.file.name, "config": plain(assertion.params)}
                context = {"vars": self.test.judged_variables}
                response = await self.test.run(provider_request(_located(assertion.script), prompt, options, context))
            else:
                response = await self._ask(cast(Service, assertion.service), prompt)
        except (ScriptError, TemplateError) as error:
            response = {"error": str(error)}
        if not isinstance(response, dict) or response.get("error") or "output" not in response:
            raise CannotScore(f"the judge failed: {to_json(response):.300}")
        return read(to_text(response["output"]))

    async def _ask(self, service: Service, prompt: str) -> Any:
        test, validate = self.test, service.validate_status
        variables = test.judged_variables | {"prompt": prompt}
        status, text = await test.sample.services.ask_service(plain(service.request), variables)
        if not (await test.call(validate, "", status=status) if validate else 200 <= status < 300):
            return {"error": f"HTTP {status}: {text}"}
        if not service.transform:
            return {"output": text}
        made = await test.call(service.transform, "get_transform", json=parsed(text), text=text, context={})
        return made if isinstance(made, dict) and made.keys() & {"output", "error"} else {"output": made}


async def _by_own_prompt(test: Test, template: Any, services: Services) -> Result:
    assertion, variables = test.assertion, test.judged_variables
    shown = {name: to_json(value) if isinstance(value, dict) else value for name, value in variables.items()}
    try:
        asked = render(plain(template), shown)
    except TemplateError as error:
        raise CannotScore(f"`rubric_prompt`: {error}") from None
    chat = parsed(asked) if isinstance(asked, str) else asked  # A template may be JSON only once it is filled in.
    messages = chat if isinstance(chat, list) else [{"role": "user", "content": asked}]
    question = Question(messages, _OWN_VERDICT, assertion.model, plain(assertion.params))
    return await services.judge(question, lambda text: _own_verdict(text, assertion.threshold))


def _own_verdict(text: str, threshold: float | None) -> Result:
    verdict = final_object(text) or {}
    passed, score = verdict.get("pass"), verdict.get("score", verdict.get("pass"))
    if not (isinstance(passed, bool | None) and isinstance(score, int | float)):
        raise CannotScore(f"the judge's reply has no `pass` or `score`: {text:.200}")
    is_enough = (passed or score > 0) if threshold is None else score >= threshold
    return Result(passed is not False and is_enough, float(score), f"the judge gave {score:g}: {verdict.get('reason')}")


async def _judged(test: Test) -> Result:
    assertion, outcomes = test.assertion, []
    services = cast(Services, _OwnJudge(test)) if assertion.script or assertion.service else test.sample.services
    if assertion.rubric_prompt:
        return await _by_own_prompt(test, assertion.rubric_prompt, services)
    # promptfoo shows the prompt to all but a rubric's judge.
    given = test.sample.input if assertion.kind == "llm-rubric" else test.context["prompt"]
    sample = structs.replace(test.sample, input=given, output=test.output, services=services)
    several = assertion.kind == "g-eval" and isinstance(test.value, list)
    for criterion in test.value if several else [test.value]:
        options = judge_options(assertion.kind, criterion, assertion.threshold, test.needs_grade)
        judge = (Rubric if "threshold" in options else Judge)(**options, model=assertion.model, params=assertion.params)
        outcomes.append(await judge.evaluate(sample))
    score = round(sum(each.score for each in outcomes) / len(outcomes), 12)
    passed = score >= options["threshold"] if several else outcomes[0].passed
    return Result(passed, score, "; ".join(each.reason for each in outcomes))


def _equals(test: Test) -> bool:
    if isinstance(test.value, dict | list):
        return measures.same(parsed(test.text), test.value)
    return test.text == to_text(test.value)


def _contains(quantifier: Callable[[Any], bool], fold: Callable[[str], str]) -> Callable[[Test], bool]:
    def holds(test: Test) -> bool:
        wanted = test.value if isinstance(test.value, list) else [test.value]
        return quantifier(fold(to_text(each)) in fold(test.text) for each in wanted)

    return holds


def _fits(test: Test, data: Any) -> bool:
    sample = structs.replace(test.sample, output=to_json(data), field=None)
    return JsonSchema(schema=test.value or {}).evaluate(sample).passed


def _levenshtein(test: Test) -> bool:
    from rapidfuzz.distance import Levenshtein

    return Levenshtein.distance(test.text, to_text(test.value)) <= test.threshold(5)


def _word_count(test: Test) -> Result:
    count = len(test.text.split())
    limits = test.value if isinstance(test.value, dict) else dict.fromkeys(("min", "max"), float(test.value))
    passed = limits.get("min", 0) <= count <= limits.get("max", count)
    return Result(passed, float(passed), f"has {count} words, against {to_json(test.value)}")


def _within(measure: str) -> Callable[[Test], Result]:
    def holds(test: Test) -> Result:
        used, limit = getattr(test.sample.trace, measure), test.threshold(0)
        if used is None:
            raise CannotScore(f"`{measure}` is unknown")
        return Result(used <= limit, float(used <= limit), f"{measure} is {used:g}, against a limit of {limit:g}")

    return holds


async def _similar(test: Test) -> Result:
    ours, *others = await test.sample.services.embed(test.assertion.model or "", [test.text, *test.value])
    return test.reaching(round(max(measures.cosine(ours, each) for each in others), 12), 0.75)


def _tool_call_f1(test: Test) -> Result:
    called = set(measures.tool_names(test.output))
    return test.reaching(measures.f1(Counter(called), Counter(set(test.value))), 1, flips=False)


def _finish_reason(test: Test) -> Result:
    given = str(test.context["providerResponse"].get("finishReason")).lower()
    passed = _FINISH_REASONS.get(given, given) == test.value.lower()
    return Result(passed, float(passed), f"the finish reason is {given}")


TYPES: dict[str, Callable[[Test], Any]] = {
    "equals": _equals,
    "contains": _contains(all, str),
    "contains-all": _contains(all, str),
    "contains-any": _contains(any, str),
    "icontains": _contains(all, str.lower),
    "icontains-all": _contains(all, str.lower),
    "icontains-any": _contains(any, str.lower),
    "starts-with": lambda test: test.text.startswith(to_text(test.value)),
    "regex": lambda test: search(test.value, test.text),
    "is-json": lambda test: (data := parsed(test.text, _NOT_JSON)) is not _NOT_JSON and _fits(test, data),
    "contains-json": lambda test: any(_fits(test, each) for each in measures.objects_in(test.text)),
    "levenshtein": _levenshtein,
    "word-count": _word_count,
    "latency": _within("latency_ms"),
    "cost": _within("cost_usd"),
    "rouge-n": lambda test: test.reaching(
        measures.f1(measures.words(test.text), measures.words(to_text(test.value))), 0.75
    ),
    "similar": _similar,
    "tool-call-f1": _tool_call_f1,
    "finish-reason": _finish_reason,
    "is-refusal": lambda test: test.context["providerResponse"].get("isRefusal") or measures.is_refusal(test.text),
    "python": _script,
    "javascript": _script,
    "assert-set": _assert_set,
    **dict.fromkeys(JUDGED_TYPES, _judged),
}
