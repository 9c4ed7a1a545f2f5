"""One of promptfoo's prompts and one of its providers. Only the project's own scripts run in a worker."""

import asyncio
import copy
import os
import re
import shlex
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from msgspec.structs import replace

from agentlens.core.errors import UsageError
from agentlens.core.javascript import parsed, plain, to_json, to_text
from agentlens.core.nunjucks import TemplateError, render
from agentlens.core.records import Trace
from agentlens.gateway.gateway import Gateway
from agentlens.gateway.providers import BadModel
from agentlens.runner.agents.base import Attempt, History, LoadFailure, Slot, timed_out
from agentlens.runner.agents.programs import Launcher
from agentlens.runner.agents.promptfoo_calls import Ended, ask_model, ask_service, refusal_of_service
from agentlens.runner.agents.python import PythonAgent
from agentlens.sides.side import Side
from agentlens.suite.model import PromptfooPair
from agentlens.suite.parsing.problems import Reading
from agentlens.suite.promptfoo_prompts import SETTINGS, fill_prompt, prompts_in, uses_conversation
from agentlens.worker.scripts import CALL, provider_request, script_in
from agentlens.worker.unseen import NO_CALL_SEEN

Provider = Mapping[str, Any]
_PROGRAMS, _SERVICES = ("file://", "exec:"), "http"
_SERVICE_CODE = {"transformResponse", "validateStatus"}


class PromptfooAgent:
    source: str

    def __init__(self, pair: PromptfooPair, side: Side, gateway: Gateway) -> None:
        self.pair, self.gateway, self.launcher = pair, gateway, Launcher(side, gateway)
        self.provider = {"id": "", **plain(pair.provider), "model": side.model, "config": plain(side.subject.params)}
        self.prompt_script = script_in(f"file://{os.path.relpath(pair.prompt, side.suite_folder)}")
        self._settings = [case.metadata.get(SETTINGS, {}) for case in side.checkout.suite.cases]
        self._providers = [self.provider, *(each["provider"] for each in self._settings if "provider" in each)]
        self.takes_model = not self.provider["id"].startswith(_PROGRAMS)
        self.scripts: PythonAgent | None = None
        if self._has_scripts():
            caller = copy.copy(side)
            caller.subject = replace(side.subject, agent=CALL, params={})
            caller.model = None
            self.scripts = PythonAgent(caller, gateway)

    def _has_scripts(self) -> bool:
        return (
            bool(self.prompt_script)
            or any(each.keys() & {"transform", "scripts"} for each in self._settings)
            or any(
                each["id"].startswith(_PROGRAMS) or "transform" in each or _SERVICE_CODE & each.get("config", {}).keys()
                for each in self._providers
            )
        )

    async def start(self) -> dict[str, str]:
        name, model, path = self.provider["id"], self.provider["model"], self.pair.prompt
        if name == "echo" or name.startswith(_SERVICES):
            if model:
                raise LoadFailure(f"the provider `{name}` takes no model")
        elif not (model or name.startswith(_PROGRAMS)):
            raise LoadFailure("a prompt needs a model: add `model: provider:name` to the suite, or pass --model")
        try:
            sources = prompts_in(path, reading := Reading(path))
            reading.problems.raise_if_any()
            for each in self._providers:
                if each.get("model") and not each["id"].startswith(_PROGRAMS):
                    self.gateway.models.prepare(each["model"])
        except (BadModel, UsageError) as error:
            raise LoadFailure(error) from None
        if len(sources) < self.pair.part:
            raise LoadFailure(f"{path.name} has no prompt number {self.pair.part}")
        self.source = sources[self.pair.part - 1]
        return await self.scripts.start() if self.scripts else {}

    @asynccontextmanager
    async def slot(self, attempt: Attempt) -> AsyncIterator[Slot]:
        async with AsyncExitStack() as stack:
            worker = await stack.enter_async_context(self.scripts.slot(attempt)) if self.scripts else None
            # Node and commands find the gateway as any program does.
            if endpoint := self.launcher.open_endpoint() if worker else None:
                stack.callback(endpoint.close)
                endpoint.enter(attempt.log)
            yield Slot(_Trial(self, attempt, worker, endpoint.env if endpoint else {}).say)

    async def end_round(self) -> None:
        if self.scripts:
            await self.scripts.end_round()

    async def close(self, gracefully: bool) -> None:
        if self.scripts:
            await self.scripts.close(gracefully)


class _Trial:
    def __init__(self, agent: PromptfooAgent, attempt: Attempt, worker: Slot | None, env: Mapping[str, str]) -> None:
        self._agent, self._attempt, self._worker, self._gateway_env = agent, attempt, worker, env
        self._settings = plain(attempt.case.metadata.get(SETTINGS, {}))
        self._provider: Provider = self._settings.get("provider", agent.provider)
        self._folder, self._env = agent.launcher.where.suite_folder, agent.launcher.env
        self._conversation: list[dict[str, Any]] = []
        self._last_script = Trace()

    async def say(self, message: Any, history: History | None) -> Trace:
        if not isinstance(message, dict):
            return Trace(error="the input of a promptfoo case is a mapping of its variables")
        try:
            return await self._turn(plain(message))
        except TemplateError as error:
            return Trace(error=f"{self._agent.pair.prompt.name}: {error}")
        except Ended as ended:
            return ended.trace

    async def _turn(self, variables: dict[str, Any]) -> Trace:
        agent, settings = self._agent, self._settings
        if uses_conversation(agent.source):
            variables["_conversation"] = list(self._conversation)
        for name, script in settings.get("scripts", {}).items():
            response = await self._call(script, "get_var", name=name, prompt=agent.source, vars=variables)
            variables[name] = to_text(_checked(response)["output"]).strip()
        text = settings.get("prefix", "") + await self._prompt(variables) + settings.get("suffix", "")
        about = {"raw": agent.source, "label": agent.pair.prompt.name}
        context = {"vars": variables, "prompt": about, "test": {"vars": variables}}

        started, self._last_script = time.perf_counter(), Trace()
        if "providerOutput" in settings:
            response = {"output": settings["providerOutput"], "cost": 0}
        else:
            response = await self._ask(text, context)
        # What a script printed and which tools it called are part of the trace.
        trace = replace(self._last_script, latency_ms=1000 * (time.perf_counter() - started))
        if re.match(r"http|exec:|file://(?!.*\.py(:|$))", self._provider["id"]):  # No worker watches these.
            trace = replace(trace, unseen=NO_CALL_SEEN)
        output = _checked(response, trace)["output"]
        self._remember(text, response)
        if uses_conversation(agent.source) and variables["_conversation"]:  # promptfoo's list grows under the checks.
            variables["_conversation"] = list(self._conversation)
        is_last = len(self._conversation) > len(self._attempt.case.turns)
        for code in filter(None, (self._provider.get("transform"), settings.get("transform") if is_last else None)):
            known = {**context, "metadata": response.get("metadata")}
            if (output := await self._call(code, "get_transform", output=output, context=known)) is None:
                return replace(trace, output=None, error=f"the transform returned nothing: {code}")
        usage = response.get("tokenUsage")
        reported = {"tokens": usage.get("total") if isinstance(usage, dict) else None, "cost_usd": response.get("cost")}
        numbers: dict[str, Any] = {name: value for name, value in reported.items() if type(value) in (int, float)}
        details = {"prompt": text, "vars": variables, "response": response}
        return replace(trace, output=output, details=details, **numbers)

    async def _prompt(self, variables: dict[str, Any]) -> str:
        agent = self._agent
        if not agent.prompt_script:
            return fill_prompt(agent.source, {"env": self._env, **variables})
        script = f"file://{agent.prompt_script[0]}" + (f":{agent.pair.function}" if agent.pair.function else "")
        about = {"id": self._provider["id"], "label": self._provider.get("label")}
        whole = {name: f"{variables[name]}\n" for name in self._settings.get("trimmed", ()) if name in variables}
        made = await self._call(script, "", context={"vars": variables | whole, "provider": about})
        if isinstance(made, dict) and "prompt" in made:
            self._provider = {**self._provider, "config": self._provider.get("config", {}) | made.get("config", {})}
            made = made["prompt"]
        # promptfoo reads it as a template. It may hold case data, so it does not get the environment.
        return fill_prompt(to_text(made), variables)

    def _remember(self, text: str, response: Mapping[str, Any]) -> None:
        prompt = parsed(text) or text
        last = prompt[-1] if isinstance(prompt, list) else prompt
        said = last.get("content") or last if isinstance(prompt, list) and isinstance(last, dict) else last
        turn = {"prompt": prompt, "input": said, "output": response["output"], "metadata": response.get("metadata")}
        self._conversation.append(turn)

    async def _ask(self, prompt: str, context: dict[str, Any]) -> Any:
        name, config = self._provider["id"], self._provider.get("config", {})
        if name == "echo":
            return {"output": prompt, "cost": 0}
        if name.startswith(_PROGRAMS):
            # Other templates in a script's configuration are the script's to fill in.
            env = {"env": self._env}
            config = {key: render(item, env) if "env." in to_text(item) else item for key, item in config.items()}
            return await self._ask_program(name, prompt, {"id": name, "config": config}, context)
        gateway, log, limit = self._agent.gateway, self._attempt.log, self._agent.launcher.timeout_s
        variables = {"env": self._env, **context["vars"]}
        try:
            async with asyncio.timeout(limit):
                if not name.startswith(_SERVICES):
                    return await ask_model(gateway, self._provider["model"], prompt, render(config, variables), log)
                url, variables = config.get("url", name), variables | {"prompt": prompt}
                status, text = await ask_service(gateway, url, config, variables, log)
        except TimeoutError:
            raise Ended(timed_out(limit)) from None
        validate = config.get("validateStatus")
        if not (await self._call(validate, "", status=status) if validate else 200 <= status < 300):
            raise refusal_of_service(gateway, status, text)
        if "transformResponse" not in config:
            return {"output": parsed(text) or text}
        made = await self._call(config["transformResponse"], "get_transform", json=parsed(text), text=text, context={})
        return made if isinstance(made, dict) and made.keys() & {"output", "error"} else {"output": made}

    async def _ask_program(self, name: str, prompt: str, options: dict[str, Any], context: dict[str, Any]) -> Any:
        if name.startswith("exec:"):
            command = [*shlex.split(name.removeprefix("exec:")), prompt, to_json(options), to_json(context)]
            folder = self._folder / self._provider.get("folder", ".")
            return {"output": await self._run({"command": command, "folder": str(folder)})}
        return await self._run(provider_request(self._located(name), prompt, options, context))

    def _located(self, code: str) -> dict[str, Any]:
        script = script_in(code)
        return {"file": os.path.normpath(self._folder / script[0]), "function": script[1]} if script else {"code": code}

    async def _call(self, code: str, usual_function: str, /, **arguments: Any) -> Any:
        return await self._run(self._located(code) | {"usual_function": usual_function, "arguments": arguments})

    async def _run(self, request: dict[str, Any]) -> Any:
        assert self._worker
        self._last_script = trace = await self._worker.say(request | {"env": self._gateway_env}, None)
        if trace.error or trace.fault:
            raise Ended(trace)
        return trace.output["returned"]


def _checked(response: Any, trace: Trace | None = None) -> dict[str, Any]:
    if isinstance(response, dict) and response.get("output") is not None and not response.get("error"):
        return response
    error = isinstance(response, dict) and response.get("error")
    reason = to_text(error) if error else f"expected `output` or `error`, got {to_json(response):.200}"
    raise Ended(replace(trace or Trace(), output=None, error=reason))
