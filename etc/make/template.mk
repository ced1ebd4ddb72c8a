# For example TEMPLATE_FLAGS='--template-dir DIR'.
TEMPLATE_FLAGS ?=
# Built in this order, each after the one that it extends: TEMPLATE='documents desktop'.
TEMPLATE :=
TEMPLATE_BUILD = $(BUILD)/alcove template build --if-changed $(TEMPLATE_FLAGS) "$$name"

# Asks for root only when there is something to build. sudo would drop the PATH to micromamba.
.PHONY: template
template:
	@$(DEPS) build pages run
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all
	@for name in standard $(TEMPLATE); do \
		{ [ "$$(id -u)" -ne 0 ] && $(TEMPLATE_BUILD) 2>/dev/null; } || \
			$(AS_ROOT) env "PATH=$$PATH" $(TEMPLATE_BUILD) || exit; \
	done
