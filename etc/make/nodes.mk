# The remote driver, against a second Alcove: the tests that both drivers share, and then its own.
.PHONY: test-nodes test-nodes-shared

test-nodes:
	+@$(call prepare,test clients)
	@$(MAKE) --no-print-directory test-nodes-shared
	@$(MAKE) --no-print-directory test-e2e TESTS=tests/nodes

test-nodes-shared:
	@$(MAKE) --no-print-directory test-e2e TESTS='-p tests.nodes.on_a_node $(or $(TESTS),tests/e2e)'
