# Programs that models wrote with no knowledge of Alcove: docs/development.md.

.PHONY: test-corpus
test-corpus:
	+@$(call prepare,test)
	$(WITH_CHECKED) $(PYTEST) -n 2 -rx $(or $(TESTS),tests/corpus)
