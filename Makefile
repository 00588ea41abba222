PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow test-oldest lint site measure

demo: $(VENV)/installed
	$(BIN)/bayes-fl run quickstart --out results/quickstart

test: $(VENV)/installed
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-slow: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[docs]'
	$(BIN)/pytest -n 2 -m slow -rP $(ARGS)

# With every dependency at its lower bound, in an environment of its own.
test-oldest:
	$(PYTHON) -m venv build/oldest
	sed -n '/^dependencies/,/^test =/s/.*"\(.*\)>=\(.*\)".*/\1==\2/p' pyproject.toml > build/oldest/bounds.txt
	PIP_CONSTRAINT=build/oldest/bounds.txt $(MAKE) VENV=build/oldest test

lint: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

site: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[docs]'
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet --doctree-dir build/doctrees docs build/site

measure: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[measure]'
	$(BIN)/python -m scripts.measure $(ARGS)

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "bayes-fl needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@
