# Builds a small template as on a host without micromamba. It needs Debian's mirror, and not PyPI.

.PHONY: test-pip-route
test-pip-route:
	@$(DEPS) build pages run test
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/alcove-checked
	$(WITH_CHECKED) $(PYTEST) $(or $(TESTS),tests/templates)
