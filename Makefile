# `make run` and `make test` install what they lack, and say so.
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/bin
SUDO := $(shell [ "$$(id -u)" = 0 ] || echo sudo)
# With Python 3.14, the libraries need Apple silicon and macOS 14.
ifeq ($(shell uname),Darwin)
export UV_PYTHON ?= <3.14
endif
# The folder with locomo/ and beam/, for benchmarks: see docs/benchmarks.md.
export DATA ?= data

.PHONY: run test quick lint install nats uv chaos test-llm vendor models fit bench bench-install

run: install nats
	@echo "In another terminal, get the reverie command with: . $(CURDIR)/.venv/bin/activate"
	@.venv/bin/reverie up $(ARGS)

test: lint nats
	.venv/bin/pytest -n 2 $(ARGS)

quick: install
	.venv/bin/pytest -n 2 tests/unit $(ARGS)

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

install: uv
	@uv sync --locked --inexact --all-extras

uv:
	@command -v uv >/dev/null || { \
	  echo "Installing uv into .tools"; \
	  python3 -m venv .tools || { \
	    echo "Installing python3-venv"; \
	    $(SUDO) apt-get update -qq && $(SUDO) apt-get install -y python3-venv && python3 -m venv .tools; \
	  } && .tools/bin/pip install --quiet uv; }

nats: install
	@.venv/bin/reverie install-nats >/dev/null

chaos: install nats
	cd tests/support && ../../.venv/bin/python -m chaos $(ARGS)

# Against a real chat server, such as llama.cpp's.
test-llm: install
	REAL_LLM_URL=$(or $(URL),$(error give the server's URL=)) .venv/bin/pytest -k a_real_server tests/integration/test_language_model.py

# The page's view libraries are kept in the repository, so that installing needs no Node.
VENDOR := services/reverie_services/gateway/page/vendor
vendor:
	npm install --silent --prefix .tools/vendor preact@11.3.0 htm@3.1.1
	mkdir -p $(VENDOR)
	cd .tools/vendor/node_modules && for file in preact/dist/preact preact/hooks/dist/hooks htm/dist/htm; do \
	  sed -e 's|from"preact"|from"./preact.js"|' -e '/sourceMappingURL/d' $$file.mjs >$(CURDIR)/$(VENDOR)/$${file##*/}.js; \
	done && cp preact/LICENSE $(CURDIR)/$(VENDOR)/LICENSE-preact && cp htm/LICENSE $(CURDIR)/$(VENDOR)/LICENSE-htm

bench-install: install nats
	@uv sync --locked --inexact --all-extras --group bench

models: uv
	uv run --no-project --with torch,transformers,onnx,onnxruntime benchmarks/export_model.py \
	  "$$(.venv/bin/python -c 'from benchmarks.corpus import CACHE; print(CACHE / "models")')" \
	  cross-encoder/ms-marco-MiniLM-L6-v2 sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2

fit: bench-install
	.venv/bin/python -m benchmarks.fit
	.venv/bin/python -m benchmarks.fit_latest
	.venv/bin/python -m benchmarks.fit_probes
	.venv/bin/python -m benchmarks.fit_rivals

bench: bench-install
	for part in corpus quality models current sleep speed replay simulation upkeep history interfaces plot; do .venv/bin/python -m benchmarks.$$part || exit; done
