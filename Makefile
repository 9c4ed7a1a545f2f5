PYTHON ?= python3
BIN := .venv/bin
# One more than the cores, since some tests wait for other processes.
JOBS ?= $(shell echo $$((1 + $$(getconf _NPROCESSORS_ONLN))))
# Each test starts the real command, which would otherwise compile the package every time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: docs demo pins test test-frameworks test-live lint lint-workflows

demo: .venv/demo-ready
	$(BIN)/agentlens demo

test: .venv/ready
	PATH="$$PATH:$(CURDIR)/.tools/bin:$(CURDIR)/$(BIN)" $(BIN)/pytest -n $(JOBS) --dist worksteal

# Against the real packages of the agent frameworks, which it installs.
test-frameworks: .venv/ready .frameworks/ready
	$(BIN)/pytest -n $(JOBS) tests/frameworks

# Against a real, small model, which it downloads.
test-live: .venv/ready .live/ready
	$(BIN)/pytest tests/live

docs: .venv/ready
	$(BIN)/python tests/docs/generated.py

# The versions that the action installs.
pins: .venv/ready
	$(BIN)/python tests/ci/pins.py

lint-workflows: .venv/ready .tools/ready
	.tools/bin/actionlint -shellcheck .tools/bin/shellcheck
	$(BIN)/zizmor --offline action.yml .github/workflows

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/demo-ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable .
	touch $@

.venv/ready: .venv/demo-ready
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]'
	touch $@

# Programs for the tests that `make test` otherwise skips. Needs micromamba.
.tools/ready: Makefile
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --channel conda-forge act actionlint shellcheck bubblewrap postgresql git-lfs poetry pdm geckodriver
	touch $@

# CrewAI pins libraries that the others need newer, and pytest's plugins load wherever they are installed.
.frameworks/ready: tests/frameworks/requirements.txt tests/frameworks/pytest-requirements.txt | .venv/demo-ready
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .frameworks/python
	$(BIN)/uv pip install --quiet --compile-bytecode --python .frameworks/python -r $<
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .frameworks/crewai
	$(BIN)/uv pip install --quiet --compile-bytecode --python .frameworks/crewai crewai
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .frameworks/pytest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .frameworks/pytest -r tests/frameworks/pytest-requirements.txt
	npm install --silent --no-save --no-package-lock --prefix .frameworks ai @ai-sdk/openai zod
	touch $@

.live/ready: pyproject.toml
	$(PYTHON) -m venv .live
	.live/bin/pip install --quiet torch==2.13.0 'transformers[serving]' requests 'smolagents[openai]' --editable '.[embeddings]'
	touch $@
