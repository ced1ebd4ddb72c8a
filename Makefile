# `make` builds build/alcove. The README describes the other targets.

# SANITIZE=address,undefined (or thread) builds into a folder of its own.
SANITIZE ?=
comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))

PACKAGES := libmicrohttpd jansson sqlite3 libseccomp libcap openssl libarchive
PACKAGES += libcurl libidn2 libmnl libnftnl yaml-0.1 zlib liblzma gnutls
# Debian 12 and Ubuntu 24.04 have only its forerunner, http_parser.
LLHTTP = $(shell pkg-config --exists 'libllhttp >= 9.2' 2>/dev/null && echo libllhttp)

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wvla -Wundef -Wimplicit-fallthrough
HARDENING := -fstack-protector-strong -fstack-clash-protection -fPIE \
	$(if $(filter x86_64,$(shell uname -m)),-fcf-protection,-mbranch-protection=standard)
FORTIFY := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3
LANGUAGE := -std=c17 -D_GNU_SOURCE -Iinclude -iquote src -DBUILD_DIR='"$(BUILD)"'
SANITIZERS := $(if $(SANITIZE),-U_FORTIFY_SOURCE \
	-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(LDFLAGS)
PACKAGE_CFLAGS = $(shell pkg-config --cflags $(PACKAGES) $(LLHTTP)) $(if $(LLHTTP),-DHAVE_LLHTTP)
LIBS = $(shell pkg-config --libs $(PACKAGES) $(LLHTTP)) $(if $(LLHTTP),,-lhttp_parser) -lunistring -lwslay -lm -pthread

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
SOURCES := $(filter-out %/main.c src/guest/%,$(call sources,src))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))

.PHONY: all clean test-unit
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/alcove

$(BUILD)/alcove: $(BUILD)/obj/src/root/command/main.o $(BUILD)/libalcove.a
	$(LINK) -pie $(SANITIZERS) -o $@ $^ $(LIBS)

# What the tests run: the same objects, with the checks of base/checks.h switched on.
CHECKS_ON := $(BUILD)/obj/tests/support/checks_on.o

$(BUILD)/alcove-checked: $(BUILD)/obj/src/root/command/main.o $(CHECKS_ON) $(BUILD)/libalcove.a
	$(LINK) -pie $(SANITIZERS) -o $@ $^ $(LIBS)

$(BUILD)/versions-checked: etc/least-versions
	@etc/scripts/check-versions '$(MAKE_VERSION)' $(CC)
	@mkdir -p $(@D) && touch $@

$(BUILD)/libalcove.a: $(OBJECTS)
$(BUILD)/libalcove.a $(BUILD)/liblauncher.a:
	@rm -f $@
	$(AR) qcs $@ $^

# The program that stays root, which the binary embeds. It can link no other code and no other library.
LAUNCHER_SOURCES := $(filter-out %/launcher.c %/main.c, \
	$(call sources,src/base $(addprefix src/root/,privilege disk isolation launcher)))
LAUNCHER_LIBS = $(shell pkg-config --libs libseccomp libcap libmnl libnftnl)

$(BUILD)/alcove-launcher: $(BUILD)/obj/src/root/launcher/main.o $(BUILD)/liblauncher.a
	$(LINK) -pie $(SANITIZERS) -o $@ $^ $(LAUNCHER_LIBS)

$(BUILD)/liblauncher.a: $(LAUNCHER_SOURCES:%.c=$(BUILD)/obj/%.o)

# The programs for the inside of a sandbox are static, to run on any template. The binary embeds them.
GUEST_SOURCES := $(wildcard src/guest/*.c) $(call sources,src/guest/folders src/guest/init src/base)

$(BUILD)/alcove-init: $(GUEST_SOURCES:%.c=$(BUILD)/guest/%.o)
	$(LINK) -static-pie -s -Wl,--gc-sections -o $@ $^

$(BUILD)/alcove-archive: $(patsubst %.c,$(BUILD)/guest/%.o,$(call sources,src/guest/archive) src/base/clock.c)
	$(LINK) -static-pie -s -Wl,--gc-sections -o $@ $^ -larchive -lacl

$(BUILD)/alcove-filer: $(patsubst %.c,$(BUILD)/guest/%.o,$(call sources,src/guest/fs_helper src/base))
	$(LINK) -static-pie -s -Wl,--gc-sections -o $@ $^ -ljansson

AGENT_SOURCES := $(wildcard src/guest/*.c) $(call sources,src/guest/folders src/guest/node_agent src/mux src/base)

$(BUILD)/alcove-agent: $(AGENT_SOURCES:%.c=$(BUILD)/guest/%.o)
	$(LINK) -static-pie -s -Wl,--gc-sections -o $@ $^ -lz

$(BUILD)/guest/%.o: %.c | $(BUILD)/versions-checked
	@mkdir -p $(@D)
	$(COMPILE) $(FORTIFY) -ffunction-sections -fdata-sections \
		$(if $(SANITIZE),-fsanitize=undefined -fsanitize-undefined-trap-on-error) -c -o $@ $<

# The files that a source names in EMBED(name, "path") are prerequisites of its object.
embedded = $(shell sed -n 's|BUILD_DIR "|"$(BUILD)|; s|^EMBED([a-z0-9_]*, "\(.*\)");|\1|p' $(1))

$(BUILD)/guest/src/base/language.o: $(call embedded,src/base/language.c)
$(BUILD)/guest/src/guest/skills.o: $(call embedded,src/guest/skills.c)

.SECONDEXPANSION:
$(BUILD)/obj/%.o: %.c $$(call embedded,$$*.c) | $(BUILD)/versions-checked
	@mkdir -p $(@D)
	$(COMPILE) $(PACKAGE_CFLAGS) $(or $(SANITIZERS),$(FORTIFY)) -c -o $@ $<

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(CHECKS_ON) $(BUILD)/libalcove.a
	@mkdir -p $(@D)
	$(LINK) -pie $(SANITIZERS) -o $@ $^ $(LIBS) -lcmocka

test-unit: $(UNIT_TESTS)
	@for test in $^; do $$test || exit 1; done

clean:
	rm -rf build

include $(wildcard etc/make/*.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/guest -name '*.d' 2>/dev/null)
