# `make test-interop` checks prof against the tools that read its output, and its ways of being installed.

.PHONY: deps-interop test-interop
deps-interop:
	@$(call apt_install,$(BUILD_PACKAGES) $(TEST_PACKAGES) $(INTEROP_PACKAGES))

test-interop: deps-interop
	$(MAKE) --no-print-directory test SPECS='$(if $(filter command line,$(origin SPECS)),$(SPECS),spec/interop)'
