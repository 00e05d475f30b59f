# `make bench` runs each benchmark in turn; BENCH=NAME picks one.

BENCH ?= $(basename $(notdir $(wildcard spec/bench/*.lua)))
BENCH_PACKAGES += heaptrack time

.PHONY: deps-bench bench
deps-bench:
	@$(call apt_install,$(BUILD_PACKAGES) $(TEST_PACKAGES) $(BENCH_PACKAGES))

# The command never loads code from the working directory, so spec.support is put on its path by name.
bench: deps-bench all drivers
	@status=0; for name in $(BENCH); do echo "== $$name"; \
		PROF_BUILD=$(abspath $(BUILD)) LUA_PATH_5_4='$(CURDIR)/?.lua;$(CURDIR)/?/init.lua;;' \
		$(BUILD)/bin/prof spec/bench/$$name.lua || status=1; done; exit $$status
