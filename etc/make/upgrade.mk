# Today's binary, against what each released commit stored and promised.

RELEASES := $(shell grep -o '^[0-9a-f]\+' tests/upgrade/releases)
UPGRADE_MARKS := not bucket

.PHONY: test-upgrade test-upgrade-storage
test-upgrade:
	+@$(call prepare,test upgrade)
	@$(MAKE) $(SUBMAKE_FLAGS) --silent $(RELEASES:%=build/releases/%/build/alcove)
	$(WITH_CHECKED) $(PYTEST) -n 2 --dist loadgroup -m '$(UPGRADE_MARKS)' $(or $(TESTS),tests/upgrade)

# With the files in an object store, which is the SeaweedFS of `make test-storage`.
test-upgrade-storage:
	@$(INSTALL_SEAWEEDFS)
	@$(MAKE) --no-print-directory test-upgrade UPGRADE_MARKS=bucket

build/releases/%/build/alcove: $$(wildcard tests/upgrade/patches/$$*.patch)
	+@tests/upgrade/build-release $*
