# What docs/reliability.md describes.
.PHONY: soak test-threads

# SOAK gives tests/soak/run its arguments, such as SOAK='--runs 5000 --clients 8'.
soak:
	+@$(call prepare,test)
	@$(WITH_ALCOVE) tests/soak/run $(SOAK)

export TSAN_OPTIONS ?= second_deadlock_stack=1 suppressions="$(CURDIR)/tests/threads.supp"

# A report fails the test whose daemon made it. The search finds those that no test looked at.
test-threads:
	+@$(call prepare,test clients)
	@$(MAKE) $(SUBMAKE_FLAGS) --silent SANITIZE=thread BUILD=build/thread all
	@logs=$$(mktemp -d -p /var/tmp) && trap '$(AS_ROOT) rm -rf "$$logs"' EXIT && \
	{ $(MAKE) --no-print-directory test-e2e SANITIZE=thread BUILD=build/thread \
		TESTS="--basetemp=$$logs/tests $(or $(TESTS),$(call marked,threads))"; status=$$?; } && \
	! $(AS_ROOT) find "$$logs" -name daemon.log -exec cat {} + | grep -A60 ThreadSanitizer && \
	exit $$status
