# The tests against a real S3 server. ALCOVE_WEED names a SeaweedFS binary that is already there.

SEAWEEDFS := $(abspath build/seaweedfs)
INSTALL_SEAWEEDFS = $(if $(ALCOVE_WEED),,etc/scripts/from-conda seaweedfs 4.18 '$(SEAWEEDFS)' \
	'Or name a weed that you have: make $@ ALCOVE_WEED=/path/to/weed')

.PHONY: test-storage
test-storage:
	@$(INSTALL_SEAWEEDFS)
	+@$(call prepare,test)
	ALCOVE_WEED='$(abspath $(or $(ALCOVE_WEED),$(SEAWEEDFS)/bin/weed))' \
		$(WITH_CHECKED) $(PYTEST) -n 2 $(or $(TESTS),tests/storage)
