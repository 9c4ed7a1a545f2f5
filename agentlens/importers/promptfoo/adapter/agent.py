"""One prompt and one provider, as an agent."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Mapping
from typing import Any

from .apis import ask_model, ask_service
from .prompts import fill_prompt, prompts_in
from .scripts import SUITE_FOLDER, ScriptError, call_file, script_in, transformed
from .templates import render
from .text import to_json, to_text

CASE_SETTINGS = ("__prefix", "__suffix", "__transform", "__provider", "__providerOutput")
"""Keys of a case's input that are not variables."""


def variables_in(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in CASE_SETTINGS}


def run(given: Mapping[str, Any], prompt: str, provider: Mapping[str, Any], part: int = 1) -> dict[str, Any]:
    """`part` counts the prompts of a file that holds several."""
    provider = given.get("__provider", provider)
    variables, source = variables_in(given), _source(prompt, part)
    for name, value in variables.items():
        if script_in(value):
            variables[name] = _answer(call_file(value, "get_var", name, source, variables))["output"].strip()
    if script_in(prompt):
        about = {"id": provider["id"], "label": provider.get("label")}
        source = to_text(call_file(prompt, "", {"vars": variables, "provider": about}))
    text = fill_prompt(given.get("__prefix", "") + source + given.get("__suffix", ""), {"env": os.environ, **variables})
    context = {"vars": variables, "prompt": {"raw": source, "label": prompt}, "test": {"vars": variables}}

    if "__providerOutput" in given:
        response = {"output": given["__providerOutput"], "cost": 0}
    else:
        response = _answer(_ask(provider, text, context))
    output = response["output"]
    for transform in (provider.get("transform"), given.get("__transform")):
        output = transformed(output, transform, {**context, "metadata": response.get("metadata")})
    return {
        "output": output,
        "tokens": (response.get("tokenUsage") or {}).get("total"),
        "cost_usd": response.get("cost"),
        "details": {"prompt": text, "vars": variables, "response": response},
    }


def _source(prompt: str, part: int) -> str:
    script = script_in(prompt)
    path = SUITE_FOLDER / (script[0] if script else prompt.removeprefix("file://"))
    return prompts_in(path.read_text(encoding="utf-8-sig"), path.suffix)[part - 1]


def _answer(response: Any) -> dict[str, Any]:
    if isinstance(response, dict) and response.get("error"):
        raise ScriptError(response["error"])
    if not isinstance(response, dict) or response.get("output") is None:
        raise ScriptError(f"expected `output` or `error`, got {response!r:.200}")
    return response


def _ask(provider: Mapping[str, Any], prompt: str, context: dict[str, Any]) -> Any:
    name, config = provider["id"], provider.get("config", {})
    variables = {"env": os.environ, **context["vars"]}
    if "api" in provider:
        return ask_model(provider["api"], render(config, variables), prompt)
    if name == "echo":
        return {"output": prompt, "cost": 0}
    if name.startswith(("http://", "https://")):
        return ask_service(name, config, {**variables, "prompt": prompt})
    options = {"id": name, "config": {key: _with_environment(value) for key, value in config.items()}}
    if name.startswith("exec:"):
        command = [*shlex.split(name.removeprefix("exec:")), prompt, to_json(options), to_json(context)]
        folder = SUITE_FOLDER / provider["folder"]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        if done.returncode:
            raise ScriptError(f"`{name}` exited with code {done.returncode}")
        return {"output": done.stdout.decode(errors="replace").strip()}
    script = script_in(name)
    arguments = (options, context) if script and script[0].endswith(".py") else (context, {})
    return call_file(name, "call_api", prompt, *arguments, provider=options)


def _with_environment(value: Any) -> Any:
    """Other templates in a script's configuration are the script's to fill in."""
    return render(value, {"env": os.environ}) if "env." in to_text(value) else value
