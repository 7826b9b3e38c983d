PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo test slow lint bench

demo: .venv/demo.installed
	@$(BIN)/clingate demo

test: .venv/test.installed
	$(PYTEST) -m "not slow"

slow: .venv/test.installed
	$(PYTEST) -m slow

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/test.installed
	$(BIN)/clingate bench

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing the sidecar, its commands and the agents into .venv ..."
	@$(INSTALL) --editable '.[eval,agents]'
	@touch $@

# The shipped bundle was trained with this torch.
.venv/test.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing torch, the agent frameworks and the test tools into .venv ..."
	@$(INSTALL) torch==2.13.0 --editable '.[test,lint]'
	@touch $@
