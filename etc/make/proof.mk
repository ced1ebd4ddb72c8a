# What docs/reliability.md describes.
.PHONY: soak test-threads

# SOAK gives tests/soak/run its arguments, such as SOAK='--runs 5000 --clients 8'.
soak:
	+@$(call prepare,test)
	@$(WITH_ALCOVE) tests/soak/run $(SOAK)

export TSAN_OPTIONS ?= second_deadlock_stack=1 suppressions="$(CURDIR)/tests/threads.supp"

# Those in which several of the daemon's threads work on the same things.
THREAD_TESTS := random_calls soak backup conversations workspaces sandbox_reuse runs \
	approvals contexts terminal previews skill_installs skill_catalogue secret_masking encryption idle freezing \
	capacity snapshots persistent_workspaces dead_sandboxes stopping \
	network/egress_policy network/egress_http network/egress_protection network/egress_pulls \
	network/bound_secrets network/faces

# A report fails the test whose daemon made it. The search finds those that no test looked at.
test-threads:
	+@$(call prepare,test clients)
	@$(MAKE) $(SUBMAKE_FLAGS) --silent SANITIZE=thread BUILD=build/thread all
	@logs=$$(mktemp -d -p /var/tmp) && trap '$(AS_ROOT) rm -rf "$$logs"' EXIT && \
	{ $(MAKE) --no-print-directory test-e2e SANITIZE=thread BUILD=build/thread \
		TESTS="--basetemp=$$logs/tests $(or $(TESTS),$(call test_files,$(THREAD_TESTS)))"; status=$$?; } && \
	! $(AS_ROOT) find "$$logs" -name daemon.log -exec cat {} + | grep -A60 ThreadSanitizer && \
	exit $$status
