.PHONY: test-vm vm-run

IN_VM = $(WITH_ALCOVE) tests/vm/run "$$VM_LINE"

test-vm: export VM_LINE = tests/vm/guest/run-tests $(or $(TESTS),-m vm tests/e2e)
test-vm:
	+@$(call prepare,vm package)
	@$(IN_VM)
	$(if $(TESTS),,$(WITH_ALCOVE) $(PYTEST) tests/vm)

# make vm-run LINE='uname -r'
unexport LINE
vm-run: export VM_LINE = $(or $(value LINE),$(error Give a shell line: make vm-run LINE='uname -r'))
vm-run:
	+@$(call prepare,vm)
	@$(IN_VM)
