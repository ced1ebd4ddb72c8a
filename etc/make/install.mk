PREFIX ?= /usr/local
DESTDIR ?=
VERSION := $(shell sed -n 's/.*ALCOVE_VERSION "\(.*\)"/\1/p' include/alcove/base/version.h)

.PHONY: install deb

install: $(BUILD)/alcove
	etc/package/install '$(BUILD)' '$(VERSION)' '$(DESTDIR)' '$(PREFIX)'

deb:
	@$(DEPS) build pages package
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@etc/package/make-deb '$(BUILD)' '$(VERSION)' '$(BUILD)'
