# TESTS gives pytest other arguments, such as TESTS='tests/e2e/runs/test_runs.py -k timeout'.

# The state of a daemon must be on a disk, and from Debian 13 /tmp is in memory.
PYTEST := env TMPDIR=/var/tmp $(PYTHON) -m pytest
# The end-to-end tests wait for about half of their time, so this many keep two cores busy.
WORKERS ?= 4

CLIENT_MODULES := $(addsuffix /node_modules/.package-lock.json,tests/clients tests/clients/vite)

.PHONY: test test-smoke test-e2e test-desktop test-crashes
test:
	+@$(call prepare,test clients package)
	@$(MAKE) $(SUBMAKE_FLAGS) test-unit
	@$(MAKE) --no-print-directory test-e2e

# The main paths, in about a minute.
test-smoke:
	@$(MAKE) --no-print-directory test TESTS="$(call marked,smoke)"

test-e2e: $(BUILD)/alcove $(BUILD)/alcove-checked $(CLIENT_MODULES) $(UNPACKED)
	$(WITH_CHECKED) $(PYTEST) -n $(WORKERS) $(or $(TESTS),tests/e2e)

# These templates take a minute to build.
test-desktop:
	+@$(call prepare,test clients)
	@$(MAKE) --no-print-directory template TEMPLATE='documents desktop'
	@$(MAKE) --no-print-directory test-e2e TESTS='tests/e2e -m desktop'
	@$(MAKE) --no-print-directory test-ui TESTS='tests/ui -m desktop'

test-crashes: export ALCOVE_TEST_KILLS ?= 200
test-crashes:
	+@$(call prepare,test)
	$(WITH_CHECKED) $(PYTEST) -n 2 tests/e2e/stress/test_crashes.py

export UBSAN_OPTIONS ?= print_stacktrace=1

test-e2e: $(BUILD)/run-disk-tool
$(BUILD)/run-disk-tool: $(BUILD)/obj/tests/e2e/support/programs/run_disk_tool.o $(BUILD)/libalcove.a
	$(LINK) -pie $(SANITIZERS) -o $@ $^ $(LIBS)
