"""Finds a framework's agent in a project by reading its source. None of it is run."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_BUILDERS = {
    "langchain": {"create_agent", "AgentExecutor"},
    "langchain_classic": {"AgentExecutor"},
    "langgraph": {"create_react_agent"},
    "deepagents": {"create_deep_agent"},
    "pydantic_ai": {"Agent"},
    "agents": {"Agent"},
    "crewai": {"Crew", "Agent", "Flow"},
    "llama_index": {"FunctionAgent", "ReActAgent", "CodeActAgent", "AgentWorkflow"},
    "dspy": {"ReAct", "CodeAct", "ChainOfThought", "Predict", "ProgramOfThought", "Module"},
    "smolagents": {"CodeAgent", "ToolCallingAgent"},
    "agno": {"Agent", "Team"},
    "google": {"Agent", "LlmAgent", "SequentialAgent", "ParallelAgent", "LoopAgent", "Workflow"},
}
_BUILDING_METHODS = {"compile": "langgraph", "as_query_engine": "llama_index", "as_chat_engine": "llama_index"}
_MENTIONS = re.compile(rf"^\s*(from|import)\s+({'|'.join(_BUILDERS)})\b".encode(), re.MULTILINE)
_USUAL_NAMES = ("root_agent", "agent", "graph", "app", "crew", "workflow")
_NOT_THE_PROJECT = {"node_modules", "site-packages", "tests", "test", "build", "dist"}
_SIDE_SHOWS = {"examples", "example", "docs", "scripts", "notebooks"}
_MOST_BYTES = 2**20


@dataclass(frozen=True)
class FoundAgent:
    target: str
    inputs: tuple[str, ...] = ()
    """The names of its inputs, if it takes several."""
    deps_type: str | None = None
    deps: str | None = None


def find_agents(folder: Path) -> list[FoundAgent]:
    """The likeliest first. An agent that another is built from comes after that one."""
    modules = [module for path in _python_files(folder) if (module := _Module.read(path, folder))]
    found = [(module, name, node) for module in modules for name, node in module.agents()]
    parts = {
        each.id for _, name, node in found for each in ast.walk(node) if isinstance(each, ast.Name) and each.id != name
    }

    def unlikeliness(entry: tuple[_Module, str, ast.stmt]) -> tuple[object, ...]:
        module, name, node = entry
        is_aside = bool(_SIDE_SHOWS.intersection(module.name.split(".")))
        usual = _USUAL_NAMES.index(name) if name in _USUAL_NAMES else len(_USUAL_NAMES)
        return is_aside, name in parts, usual, module.name.count("."), module.name, -node.lineno

    return [module.described(name, node) for module, name, node in sorted(found, key=unlikeliness)]


def _python_files(folder: Path) -> Iterator[Path]:
    for here, folders, files in os.walk(folder):
        if "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = [it for it in folders if it.isidentifier() and it not in _NOT_THE_PROJECT]
        names = (name for name in files if name.endswith(".py") and name[:-3].isidentifier())
        yield from (Path(here, name) for name in names if not name.startswith(("test_", "conftest")))


class _Module:
    def __init__(self, path: Path, name: str, tree: ast.Module) -> None:
        self.name, self._path, self._tree = name, path, tree
        self._imported: dict[str, str] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                self._imported |= {alias.asname or alias.name: alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                self._imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        self._classes = {
            each.name for each in tree.body if isinstance(each, ast.ClassDef) and self._is_agent_class(each)
        }

    @classmethod
    def read(cls, path: Path, folder: Path) -> "_Module | None":
        parts = [part for part in path.relative_to(folder).with_suffix("").parts if part != "__init__"]
        is_source_root = parts[:1] == ["src"] and not (folder / "src/__init__.py").exists()
        try:
            source = path.read_bytes() if path.stat().st_size < _MOST_BYTES else b""
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source) if _MENTIONS.search(source) else None
        except (OSError, SyntaxError, ValueError, RecursionError):
            return None
        return cls(path, ".".join(parts[is_source_root:]), tree) if tree and parts[is_source_root:] else None

    def agents(self) -> Iterator[tuple[str, ast.stmt]]:
        for node in self._tree.body:
            if name := self._assigned_agent(node):
                yield name, node
            elif isinstance(node, ast.ClassDef) and node.name in self._classes and not _needs_arguments(node):
                yield node.name, node
            elif isinstance(node, ast.FunctionDef) and not node.args.args and not node.decorator_list:
                built = set(map(self._assigned_agent, node.body))
                value = node.body[-1].value if isinstance(node.body[-1], ast.Return) else None
                if self._builds(value) or (isinstance(value, ast.Name) and value.id in built):
                    yield node.name, node

    def described(self, name: str, node: ast.stmt) -> FoundAgent:
        keywords = (each for each in ast.walk(node) if isinstance(each, ast.keyword) and each.arg == "deps_type")
        deps_type = next((ast.unparse(each.value) for each in keywords), None)
        makers = (each for each in self._tree.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef))
        deps = next((f"{self.name}:{each.name}" for each in makers if deps_type and _makes(each, deps_type)), None)
        inputs = self._inputs(node)
        return FoundAgent(f"{self.name}:{name}", inputs if len(inputs) > 1 else (), deps_type, deps)

    def _inputs(self, node: ast.stmt) -> tuple[str, ...]:
        packages = {name.partition(".")[0] for name in self._imported.values()}
        if "crewai" in packages:
            texts = [
                *_texts(self._tree),
                *(it.read_text(errors="replace") for it in self._path.parent.glob("config/*.yaml")),
            ]
            return tuple(sorted(set(re.findall(r"(?<!\{)\{([A-Za-z_]\w*)\}", "\n".join(texts)))))
        signature = next((text for text in _texts(node) if "->" in text and "dspy" in packages), "")
        return tuple(re.findall(r"(?:^|,)\s*(\w+)", re.sub(r"\[.*?\]", "", signature.partition("->")[0])))

    def _assigned_agent(self, node: ast.stmt) -> str | None:
        if not isinstance(node, ast.Assign | ast.AnnAssign) or not self._builds(node.value):
            return None
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        return target.id if isinstance(target, ast.Name) else None

    def _builds(self, value: ast.expr | None) -> bool:
        if not isinstance(value, ast.Call):
            return False
        if isinstance(value.func, ast.Attribute) and (package := _BUILDING_METHODS.get(value.func.attr)):
            is_of_a_module = ast.unparse(value.func.value) in self._imported  # As `re.compile` is.
            return not is_of_a_module and any(name.startswith(package) for name in self._imported.values())
        return self._is_builder(value.func) or ast.unparse(value.func) in self._classes

    def _is_builder(self, name: ast.expr) -> bool:
        first, *rest = ast.unparse(name.value if isinstance(name, ast.Subscript) else name).split(".")
        package, *path = ".".join([self._imported.get(first, ""), *rest]).split(".")
        return any(part in _BUILDERS.get(package, ()) for part in path)

    def _is_agent_class(self, node: ast.ClassDef) -> bool:
        is_crew = any(ast.unparse(each).endswith("CrewBase") for each in node.decorator_list)
        return is_crew or any(self._is_builder(base) and "Agent" not in ast.unparse(base) for base in node.bases)


def _texts(node: ast.AST) -> list[str]:
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def _needs_arguments(node: ast.ClassDef) -> bool:
    initializers = (each for each in node.body if isinstance(each, ast.FunctionDef) and each.name == "__init__")
    return any(len(each.args.args) - len(each.args.defaults) > 1 for each in initializers)


def _makes(function: ast.FunctionDef | ast.AsyncFunctionDef, kind: str) -> bool:
    last = function.body[-1]
    made = last.value.func if isinstance(last, ast.Return) and isinstance(last.value, ast.Call) else None
    return not function.args.args and kind in (ast.unparse(each) for each in (made, function.returns) if each)
