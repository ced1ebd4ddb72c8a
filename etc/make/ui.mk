# The pages, which src/api/native/web/pages.c embeds, and their tests in a browser.
UI_MODULES := src/ui/node_modules
UI_SOURCES := $(sort $(shell find src/ui -name node_modules -prune -o -type f -print))
UI_BUNDLES := $(addprefix $(BUILD)/ui/,app.js app.css screen.js screen.css vnc.js)
UI_LICENCES := preact/LICENSE @xterm/xterm/LICENSE @xterm/addon-fit/LICENSE \
	$(addprefix @novnc/novnc/,AUTHORS LICENSE.txt docs/LICENSE.MPL-2.0 vendor/pako/LICENSE)

$(UI_BUNDLES) &: $(UI_SOURCES) $(UI_MODULES)/.package-lock.json | $(BUILD)/versions-checked
	$(UI_MODULES)/.bin/esbuild src/ui/app.tsx src/ui/screen.ts src/ui/vnc.ts --bundle --minify \
		--format=esm --target=es2022 --log-level=warning --outdir=$(BUILD)/ui
	@touch $(UI_BUNDLES)

$(BUILD)/ui/licences.txt: $(UI_MODULES)/.package-lock.json
	@mkdir -p $(@D)
	(cd $(UI_MODULES) && tail -n +1 $(UI_LICENCES)) >$@

.PHONY: test-ui
test-ui:
	+@$(call prepare,test browser)
	$(WITH_CHECKED) $(PYTEST) -n 2 $(or $(TESTS),tests/ui)
