# A target that needs packages runs $(DEPS) first and builds in a second make, so that nothing asks
# for the compiler or pkg-config before they are there, also under -j.
DEPS := etc/scripts/deps
AS_ROOT := etc/scripts/as-root
WITH_ALCOVE = ALCOVE_BIN='$(abspath $(BUILD)/alcove)' $(AS_ROOT)
WITH_CHECKED = ALCOVE_BIN='$(abspath $(BUILD)/alcove-checked)' $(AS_ROOT)
# Debian's own, which sees Debian's Python packages whatever else is on PATH.
PYTHON := /usr/bin/python3 -B
# Uses every core, unless the caller chose a number of jobs.
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
# Builds the template where the tests will look for it.
TEMPLATE_FLAGS ?= $(if $(ALCOVE_TEMPLATE_DIR),--template-dir '$(ALCOVE_TEMPLATE_DIR)')

# $(call prepare,GROUPS): a recipe's first step, which leaves those groups of packages, the binaries
# and the `standard` template in place.
prepare = $(DEPS) build pages run $(1) && $(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/alcove-checked && \
	$(MAKE) --no-print-directory template

# $(call marked,smoke): pytest's arguments for the end-to-end tests with that marker. Naming their
# files saves loading every other, which takes minutes in the virtual machine.
files_marked = $(sort $(shell grep -rlw --include='test_*.py' 'mark\.$(1)' tests/e2e))
marked = -m '$(1) and not desktop' $(call files_marked,$(1))

# Servers' programs that the tests run. Every build folder shares them.
UNPACKED := build/unpacked/usr/sbin/nginx

NPM_FOLDERS := src/ui etc/lint tests/clients

.PHONY: deps
deps:
	@$(DEPS) build pages run test upgrade clients package browser lint fuzz vm bench
	@$(MAKE) --no-print-directory --silent $(NPM_FOLDERS:=/node_modules/.package-lock.json) $(UNPACKED)

$(UNPACKED):
	etc/scripts/unpack unpacked build/unpacked

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error
