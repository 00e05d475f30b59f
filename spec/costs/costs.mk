# `make test-costs` holds prof to counts that no noise changes. Its second build has BPF programs that count too.

COUNTING = $(BUILD)/counting

.PHONY: test-costs
test-costs: all
	@$(call apt_install,$(TEST_PACKAGES) bpftool)
	$(Q)mkdir -p $(COUNTING) && cp -a -u $(BUILD)/csrc $(BUILD)/system_calls.h $(COUNTING)
	$(MAKE) --no-print-directory BUILD=$(COUNTING) BPF_FLAGS='-include spec/costs/count_helpers.h' all
	$(MAKE) --no-print-directory test SPECS=spec/costs
