"""An EvalGate project as a suite and its gates. As in EvalGate, paths start from the working directory."""

import glob
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from agentlens.core.errors import UsageError
from agentlens.core.text_files import read_text
from agentlens.importers.conversion import Conversion
from agentlens.suite.parsing.problems import Unreadable
from agentlens.suite.parsing.yaml_text import parse_yaml

ADAPTER = "evalgate_adapter"
_KEYS = {"budgets", "fixtures", "outputs", "evaluators", "gate", "baseline", "report", "telemetry"}
_JUDGE_PROVIDERS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "azure": "AZURE_OPENAI_API_KEY"}
_DIFFERENCES = {
    "required_fields": "averages over cases, not over all their fields",
    "workflow": "checks each case's steps, but not that the cases together visit every step",
    "llm": "asks for a JSON verdict, and leaves a trial unscored rather than guess",
}

Check = dict[str, Any] | None


class _Evaluator(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    type: str
    weight: float = 1.0
    min_score: float | None = None
    enabled: bool = True
    schema_path: str | None = None
    expected_field: str = ""
    multi_label: bool = False
    pattern_path: str | None = None
    pattern_field: str = ""
    model: str | None = None
    threshold: float = 0.8
    metric: str = "bleu"
    expected_final_field: str = ""
    max_turns: int | None = None
    provider: str | None = None
    prompt_path: str | None = None
    api_key_env_var: str | None = None
    base_url: str | None = None
    temperature: float = 0.1
    max_tokens: int = 1000
    transcript_field: str | None = None
    per_turn_scoring: bool = False
    expected_tool_calls: dict[str, list[Any]] = {}
    workflow_path: str | None = None


class _Project:
    def __init__(self, config: Mapping[str, Any], out: Path) -> None:
        self.config, self.out = config, out
        self.files: dict[Path, str] = {
            out.with_name(f"{ADAPTER}.py"): read_text(Path(__file__).with_name(f"{ADAPTER}.py"))
        }
        self.notes: list[str] = []

    def builder(self, each: _Evaluator) -> Callable[[str, Mapping[str, Any]], Check]:
        """From a fixture's name and its `expected` to its check, or to None where EvalGate would skip it."""
        field, kind = each.expected_field, each.type.lower()

        def own(function: str, **options: Any) -> Check:
            return {f"{ADAPTER}:{function}": options}

        def on_field(evaluator: str, **options: Any) -> Callable[[str, Mapping[str, Any]], Check]:
            picked = {**options, "field": f"[{json.dumps(field)}]"}
            return lambda _, wanted: (
                None if wanted.get(field) is None else {evaluator: {"value": wanted[field], **picked}}
            )

        if kind == "schema":
            schema: Any = (
                {"file": os.path.relpath(each.schema_path, self.out.parent)} if each.schema_path else {"schema": {}}
            )
            return lambda *_: {"json_schema": schema}
        if kind == "budgets":
            limits = self.config["budgets"]
            most = {"p95_latency_ms": limits["p95_latency_ms"], "max_cost_usd": limits["max_cost_usd_per_item"]}
            return lambda *_: own("budgets", fixtures=self.config["fixtures"]["path"], **most)
        if kind == "classification" and each.multi_label:
            self.notes.append(f"`{each.name}` is the mean of each case's F1, not one F1 over all labels.")
            return lambda _, wanted: (
                None if wanted.get(field) is None else own("labels_f1", key=field, labels=wanted[field])
            )
        if kind == "regex":
            patterns = _json(each.pattern_path) if each.pattern_path else {}
            return lambda name, wanted: (
                (p := wanted.get(each.pattern_field, patterns.get(name))) and own("matches", pattern=p)
            )
        if kind == "llm":
            judge = self._judge(each)
            return lambda *_: {"rubric": judge}
        if kind == "workflow":
            edges = _yaml(Path(each.workflow_path or ""))["edges"]
            return lambda *_: own("workflow", edges=edges)
        builders: dict[str, Callable[[str, Mapping[str, Any]], Check]] = {
            "category": on_field("exact_match"),
            "classification": on_field("label"),
            "embedding": on_field("similar", threshold=each.threshold, **({"model": each.model} if each.model else {})),
            "rouge_bleu": on_field("bleu") if each.metric == "bleu" else on_field("rouge", variant=each.metric),
            "required_fields": lambda _, wanted: own("filled_in") if wanted else None,
            "conversation": lambda *_: own("conversation", key=each.expected_final_field, most=each.max_turns),
            "tool_usage": lambda name, _: own("tool_usage", calls=calls[name]) if name in calls else None,
        }
        calls = each.expected_tool_calls
        if kind not in builders:
            raise UsageError(f"the type `{each.type}` is unknown")
        return builders[kind]

    def _judge(self, each: _Evaluator) -> dict[str, Any]:
        if each.per_turn_scoring:
            raise UsageError("`per_turn_scoring` has no counterpart; use `turn: each` on a conversation")
        if each.provider not in _JUDGE_PROVIDERS and not each.base_url:
            raise UsageError(f"the provider `{each.provider}` needs a `base_url`")
        is_compatible = each.base_url and each.provider in ("openai", "local")
        key = "COMPATIBLE_API_KEY" if is_compatible else _JUDGE_PROVIDERS.get(each.provider or "")
        if each.api_key_env_var not in (None, key):
            self.notes.append(f"`{each.name}` reads its key from {key}, not from {each.api_key_env_var}.")
        if each.base_url and not is_compatible:
            self.notes.append(f"`{each.name}`: set the provider's address, {each.base_url}, as docs/models.md says.")
        transcript = f"output[{json.dumps(each.transcript_field)}]" if each.transcript_field else "transcript"
        template = "{% raw %}" + read_text(Path(each.prompt_path or ""))
        for name, expression in {
            "input": "input.input",
            "output": "output",
            "expected": "expected",
            "transcript": transcript,
        }.items():
            template = template.replace(f"{{{name}}}", f"{{% endraw %}}{{{{ {expression} }}}}{{% raw %}}")
        prompt = self.out.with_name(f"{self.out.stem}-judge-{len(self.files)}.md")
        self.files[prompt] = template + "{% endraw %}"
        model = f"compatible:{each.model}@{each.base_url}" if is_compatible else f"{each.provider}:{each.model}"
        sampling = {} if each.provider == "anthropic" else {"temperature": each.temperature}  # Claude refuses it.
        return {"prompt": prompt.name, "model": model, "params": {**sampling, "max_tokens": each.max_tokens}}


def _reads_expected(evaluator: _Evaluator) -> bool:
    if evaluator.type.lower() == "llm":
        return "{expected}" in read_text(Path(evaluator.prompt_path or ""))
    return evaluator.type.lower() in ("required_fields", "conversation")


def convert(path: Path, out: Path) -> Conversion:
    path = path / ".github/evalgate.yml" if path.is_dir() else path
    try:
        return _convert(path, _yaml(path), out)
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is not a whole EvalGate configuration ({type(error).__name__}: {error}).") from None


def _convert(path: Path, config: Mapping[str, Any], out: Path) -> Conversion:
    project, problems = _Project(config, out), [f"the key `{key}` is unknown" for key in config.keys() - _KEYS]
    evaluators = []
    for given in config["evaluators"]:
        try:
            each = msgspec.convert(given, _Evaluator)
            evaluators += [(each, project.builder(each))] if each.enabled else []
            project.notes += [] if each.enabled else [f"`{each.name}` is not enabled, and was left out."]
        except (UsageError, msgspec.ValidationError) as error:
            problems.append(f"the evaluator `{given.get('name')}`: {error}")
    files = sorted(glob.glob(config["fixtures"]["path"], recursive=True))
    problems += (
        [] if files else [f"no fixture matches {config['fixtures']['path']}; run this from the project's top folder"]
    )
    if problems:
        raise UsageError("\n".join(f"{path}: {problem}." for problem in problems))

    cases, used = [], dict[str, _Evaluator]()
    for file in files:
        name, fixture = Path(file).stem, _json(file)
        built = [(each, check) for each, build in evaluators if (check := build(name, fixture.get("expected") or {}))]
        used |= {each.name: each for each, _ in built}
        checks: list[Any] = [{**check, "name": each.name, "weight": each.weight} for each, check in built] or [
            "no_error"
        ]
        case = {"id": name, "input": {"name": name, "input": fixture.get("input")}}
        if any(_reads_expected(each) for each, _ in built):  # The other checks hold their own values.
            case["expected"] = fixture.get("expected")
        cases.append(json.dumps({**case, "evaluators": checks}, ensure_ascii=False))
    notes = [
        f"`{name}` {_DIFFERENCES[each.type.lower()]}."
        for name, each in used.items()
        if each.type.lower() in _DIFFERENCES
    ]
    notes += [
        f"`{each.name}` applies to no fixture, and was left out." for each, _ in evaluators if each.name not in used
    ]
    notes += [
        "`score` is the mean of each case's weighted score, and a missing output is a failure.",
        "`check` reads the outputs that each commit holds. If a script makes them, let each side run it:\n"
        "  agent: {outputs: {command: [python, YOUR_SCRIPT.py], path: 'OUTPUT_FOLDER/{id}.json'}}",
    ]
    cases_file, gates_file = out.with_name(f"{out.stem}-cases.jsonl"), out.with_name(f"{out.stem}-gates.yaml")
    suite = {
        "agent": f"{ADAPTER}:read_output",
        "params": {"outputs": config["outputs"]["path"]},
        "cases": cases_file.name,
    }
    project.files |= {
        out: yaml.safe_dump(suite, sort_keys=False),
        cases_file: "\n".join(cases) + "\n",
        gates_file: yaml.safe_dump(_gates(config.get("gate") or {}, used), sort_keys=False),
    }
    return Conversion(project.files, [out], gates_file, project.notes + notes)


def _gates(gate: Mapping[str, Any], evaluators: Mapping[str, _Evaluator]) -> dict[str, Any]:
    gates: dict[str, Any] = {"score": {"min": gate.get("min_overall_score", 0.9)}}
    for name, each in evaluators.items():
        rule = {} if each.min_score is None else {"min": each.min_score}
        if rule := rule | ({} if gate.get("allow_regression") else {"min_delta": 0}):
            gates[f"score.{name}"] = rule
    return gates


def _yaml(path: Path) -> Any:
    text = read_text(path)
    try:
        parse_yaml(text, 0)  # For its limits. The values must be PyYAML's, as EvalGate's are.
    except Unreadable as error:
        raise UsageError(f"{path}:{error.line}: {error}") from None
    return yaml.safe_load(text)


def _json(path: str) -> Any:
    try:
        return json.loads(read_text(Path(path)))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON: {error}") from None
