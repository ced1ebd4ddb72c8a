# The tests against a real S3 server. ALCOVE_WEED names a SeaweedFS binary that is already there.

SEAWEEDFS := $(abspath build/seaweedfs)

.PHONY: test-storage
test-storage:
	@$(if $(ALCOVE_WEED),,etc/scripts/seaweedfs '$(SEAWEEDFS)')
	+@$(call prepare,test)
	ALCOVE_WEED='$(abspath $(or $(ALCOVE_WEED),$(SEAWEEDFS)/bin/weed))' \
		$(WITH_ALCOVE) $(PYTEST) -n 2 $(or $(TESTS),tests/storage)
