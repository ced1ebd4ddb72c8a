STATE_DIR ?= .state
LISTEN ?= 127.0.0.1:8640
quoted = '$(subst ','\'',$(1))'
CONFIG_FLAG = $(if $(CONFIG),--config $(call quoted,$(CONFIG)))

.PHONY: run
run: export TEMPLATE_FLAGS = $(CONFIG_FLAG)
run:
	+@$(call prepare)
	@$(WITH_ALCOVE) etc/scripts/serve-with-tour $(call quoted,$(STATE_DIR)) '$(LISTEN)' $(CONFIG_FLAG)
