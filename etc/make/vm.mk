# Stock Debian in QEMU, and another release's compiler and libraries on this host's kernel.
.PHONY: test-vm test-vm-sandboxes test-vm-system vm-run vm-build test-debian

HOST_DEBIAN := $(shell . /etc/os-release && [ "$$ID" = debian ] && echo "$$VERSION_ID")
DEBIAN ?= $(or $(filter 12 13,$(HOST_DEBIAN)),13)
OTHER_DEBIAN := $(filter-out $(HOST_DEBIAN),$(DEBIAN))
IN_DEBIAN = $(AS_ROOT) tests/vm/in-debian $(DEBIAN)

VM_BUILD = $(if $(OTHER_DEBIAN),build/debian-$(DEBIAN),$(BUILD))
FOR_VM = ALCOVE_BIN='$(abspath $(VM_BUILD)/alcove)' ALCOVE_VM_DEBIAN=$(DEBIAN) \
	ALCOVE_DEB='$(abspath $(VM_BUILD))/alcove_$(VERSION)_amd64.deb' $(AS_ROOT)

# The machine's own release builds the binary and the package for it.
vm-build:
	+@$(call prepare,vm)
	@$(if $(OTHER_DEBIAN),$(IN_DEBIAN) make,$(MAKE)) --no-print-directory --silent deb

test-vm: test-vm-sandboxes
	@$(if $(TESTS),,$(MAKE) --no-print-directory test-vm-system)

test-vm-sandboxes: export VM_LINE = tests/vm/guest/run-tests -n 2 $(or $(TESTS),$(call marked,vm))
test-vm-sandboxes: vm-build
	@$(FOR_VM) tests/vm/run "$$VM_LINE"

test-vm-system: vm-build
	$(FOR_VM) $(PYTEST) -n 2 tests/vm

# make vm-run LINE='uname -r'
unexport LINE
vm-run: export VM_LINE = $(or $(value LINE),$(error Give a shell line: make vm-run LINE='uname -r'))
vm-run: vm-build
	@$(FOR_VM) tests/vm/run "$$VM_LINE"

# The template and npm's packages come from the host, which knows the way to its mirrors.
test-debian:
	+@$(call prepare,clients)
	@$(MAKE) --no-print-directory --silent $(CLIENT_MODULES)
	@$(IN_DEBIAN) make --no-print-directory test $(if $(TESTS),TESTS='$(TESTS)')
