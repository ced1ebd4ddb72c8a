# Writes schema/openapi.json, docs/settings.md and etc/alcove.conf from the field tables.
.PHONY: reference
reference: $(BUILD)/alcove
	$(PYTHON) etc/scripts/write-reference $< .
