.PHONY: test-vm vm-run

IN_VM = $(WITH_ALCOVE) tests/vm/run "$$VM_LINE"

# Naming them saves loading every other file, which takes minutes there.
VM_TEST_FILES = $(sort $(shell grep -rl --include='test_*.py' 'mark\.vm' tests/e2e))

test-vm: export VM_LINE = tests/vm/guest/run-tests -n 2 $(or $(TESTS),-m vm $(VM_TEST_FILES))
test-vm:
	+@$(call prepare,vm package)
	@$(IN_VM)
	$(if $(TESTS),,$(WITH_ALCOVE) $(PYTEST) -n 2 tests/vm)

# make vm-run LINE='uname -r'
unexport LINE
vm-run: export VM_LINE = $(or $(value LINE),$(error Give a shell line: make vm-run LINE='uname -r'))
vm-run:
	+@$(call prepare,vm)
	@$(IN_VM)
