PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lint-workflows

demo: .venv/ready
	$(BIN)/agentlens demo

test: .venv/ready
	$(BIN)/pytest -n auto

lint-workflows: .venv/ready .tools/ready
	.tools/bin/actionlint -shellcheck .tools/bin/shellcheck
	$(BIN)/zizmor --offline action.yml .github/workflows

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Programs for the tests that `make test` otherwise skips. Needs micromamba.
.tools/ready: Makefile
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --channel conda-forge act actionlint shellcheck
	touch $@
