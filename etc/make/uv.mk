# The real uv, in a sandbox with the default network policy, against the tests' own package index.

.PHONY: test-uv
test-uv:
	@etc/scripts/from-conda uv 0.12.21 '$(abspath build/uv)'
	+@$(call prepare,test)
	$(WITH_CHECKED) $(PYTEST) -m uv $(or $(TESTS),$(call files_marked,uv))
