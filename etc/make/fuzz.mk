# FUZZ chooses targets, such as FUZZ='risk paths', and FUZZ_SECONDS is the CPU time for each.
FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 15
FUZZ_BUILD := build/fuzz

# The linker drops the functions that no target reaches, with what they call.
# None embeds a program.
FUZZ_SOURCES := $(shell grep -L '^EMBED' $(filter-out src/cli/% src/root/%,$(SOURCES))) \
	src/guest/fs_helper/tree.c src/guest/program.c src/root/launcher/request.c \
	src/base/language.c $(filter-out tests/fuzz/fuzz_%,$(wildcard tests/fuzz/*.c))
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all \
	-ffunction-sections -fdata-sections -fsanitize-address-globals-dead-stripping

.PHONY: fuzz fuzz-targets
fuzz:
	@$(DEPS) build pages fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) --silent fuzz-targets
	@$(PYTHON) tests/fuzz/run --seconds $(FUZZ_SECONDS) $(FUZZ)

fuzz-targets: $(FUZZ:%=$(FUZZ_BUILD)/fuzz_%)

$(FUZZ_BUILD)/fuzz_%: $(FUZZ_BUILD)/objects/tests/fuzz/fuzz_%.o $(FUZZ_BUILD)/parsers.a \
		$(BUILD)/libalcove.a
	clang $(FUZZ_FLAGS) -fsanitize=fuzzer -Wl,--gc-sections,-z,start-stop-gc,--as-needed -o $@ \
		-Wl,--start-group $^ -Wl,--end-group $(LIBS) -lresolv $(FUZZ_WRAP)
$(FUZZ_BUILD)/fuzz_wire: FUZZ_WRAP := -Wl,--wrap=msg_send
$(FUZZ_BUILD)/fuzz_heads: FUZZ_WRAP := -Wl,--wrap=preview_find_conversation
$(FUZZ_BUILD)/fuzz_bodies: FUZZ_WRAP := -Wl,--wrap=reply_stream_once

$(FUZZ_BUILD)/parsers.a: $(FUZZ_SOURCES:%.c=$(FUZZ_BUILD)/objects/%.o) etc/make/fuzz.mk
	@rm -f $@
	$(AR) qcs $@ $(filter %.o,$^)

$(FUZZ_BUILD)/objects/%.o: %.c
	@mkdir -p $(@D)
	clang $(LANGUAGE) $(PACKAGE_CFLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

-include $(shell find $(FUZZ_BUILD)/objects -name '*.d' 2>/dev/null)

# For tests/e2e/api/test_bad_input.py.
test-e2e: $(BUILD)/dialect-routes
$(BUILD)/dialect-routes: $(BUILD)/obj/tests/e2e/support/programs/dialect_routes.o $(BUILD)/libalcove.a
	$(LINK) -pie $(SANITIZERS) -o $@ $^ $(LIBS)
