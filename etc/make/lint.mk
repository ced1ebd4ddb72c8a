# The linters' settings are .clang-format, .clang-tidy and etc/lint/.
LINT := build/lint
NODE_TOOLS := etc/lint/node_modules

lint_find = $(sort $(shell find $(wildcard $(1)) -name node_modules -prune -o -type f $(2) -print))
# The files with a given suffix, and the programs whose first line names a given interpreter.
lint_scripts = $(sort $(call lint_find,$(1),-name '*.$(2)') \
	$(call lint_find,$(1),-perm -u+x -exec awk '{ exit !/^\x23!.*$(3)/ }' {} \;))

LINT_C := $(call lint_find,src include tests,-name '*.[ch]')
LINT_SHELL = $(call lint_scripts,.ci etc src tests,sh,[\/ ](ba)?sh( |$$))
LINT_PYTHON = $(call lint_scripts,docs etc src tests,py,python)
LINT_TYPED_PYTHON = $(filter-out tests/%,$(LINT_PYTHON))
LINT_JAVASCRIPT := $(call lint_find,src tests,-regex '.*\.[cm]?js')
LINT_PAGES := $(call lint_find,src/ui,-regex '.*\.\(tsx?\|css\|html\)')
TIDY_STAMPS := $(patsubst %.c,$(LINT)/%.tidy,$(filter %.c,$(LINT_C)))

BLACK := $(PYTHON) -m black --quiet --config etc/lint/python.toml
ISORT := $(PYTHON) -m isort --settings-file etc/lint/python.toml
ESLINT := $(NODE_TOOLS)/.bin/eslint --config etc/lint/eslint.config.cjs --max-warnings 0
PRETTIER := $(NODE_TOOLS)/.bin/prettier --log-level warn --tab-width 4 --print-width 100

LINTERS := lint-format lint-format-python lint-format-pages \
	lint-shell lint-python lint-types lint-javascript lint-pages lint-layers lint-tidy
.PHONY: lint check-format format $(LINTERS)

lint:
	@$(DEPS) build pages test lint
	@$(MAKE) $(SUBMAKE_FLAGS) --silent --keep-going --output-sync $(LINTERS)
	@echo "The linters found nothing."

check-format:
	@$(DEPS) lint
	@$(MAKE) $(SUBMAKE_FLAGS) --silent --keep-going --output-sync $(filter lint-format%,$(LINTERS))

format:
	@$(DEPS) lint
	@clang-format -i $(LINT_C)
	@$(if $(LINT_PYTHON),$(ISORT) --quiet $(LINT_PYTHON) && $(BLACK) $(LINT_PYTHON))
	@$(MAKE) --silent $(NODE_TOOLS)/.package-lock.json
	@$(PRETTIER) --write $(LINT_PAGES)

lint-format:
	clang-format --dry-run --Werror $(LINT_C)

lint-format-python:
	$(ISORT) --check --diff $(LINT_PYTHON)
	$(BLACK) --check --diff $(LINT_PYTHON)

lint-format-pages: $(NODE_TOOLS)/.package-lock.json
	$(PRETTIER) --check $(LINT_PAGES)

lint-layers: $(BUILD)/alcove
	etc/scripts/check-layers $(BUILD)

lint-tidy: $(TIDY_STAMPS)

$(LINT)/%.tidy: %.c .clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(PACKAGE_CFLAGS) -MM -MP -MT $@ -MF $@.d $<
	clang-tidy --quiet $< -- $(LANGUAGE) $(PACKAGE_CFLAGS) -fno-caret-diagnostics
	@touch $@

lint-shell:
	shellcheck --external-sources $(LINT_SHELL)

lint-python:
	$(if $(LINT_PYTHON),$(PYTHON) -m flake8 --config etc/lint/flake8.ini $(LINT_PYTHON))

# One at a time, as they are separate programs whose names may clash.
lint-types:
	for file in $(LINT_TYPED_PYTHON); do \
		$(PYTHON) -m mypy --config-file etc/lint/python.toml $$file || exit 1; \
	done

lint-javascript: $(if $(LINT_JAVASCRIPT),$(NODE_TOOLS)/.package-lock.json)
	$(if $(LINT_JAVASCRIPT),$(ESLINT) $(LINT_JAVASCRIPT))
	$(if $(LINT_JAVASCRIPT),$(NODE_TOOLS)/.bin/tsc --project etc/lint/tsconfig.json)

# The pages are checked against the types of the API itself.
$(LINT)/openapi.d.ts: schema/openapi.json $(NODE_TOOLS)/.package-lock.json
	$(NODE_TOOLS)/.bin/openapi-typescript $< --default-non-nullable=false --output $@ >/dev/null

lint-pages: $(LINT)/openapi.d.ts src/ui/node_modules/.package-lock.json
	$(NODE_TOOLS)/.bin/tsc --project src/ui
	$(ESLINT) $(filter %.ts %.tsx,$(LINT_PAGES))

-include $(wildcard $(TIDY_STAMPS:=.d))
