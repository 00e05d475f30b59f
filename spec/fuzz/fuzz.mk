# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS; FUZZ=NAME picks one. Corpora and findings stay in
# $(BUILD)/fuzz. A target's seeds, if it has any, are in spec/fuzz/NAME/.

FUZZ ?= $(basename $(notdir $(wildcard spec/fuzz/*.c)))
FUZZ_SECONDS ?= 60
FUZZ_CFLAGS = -O1 -g -fno-omit-frame-pointer $(SANITIZE_address)

.PHONY: fuzz fuzz-engine
fuzz: $(addprefix fuzz-run-,$(FUZZ))

fuzz-engine: deps-sanitize
	@$(MAKE) -s $(BUILD)/fuzz/libprof.a BUILD=$(BUILD)/fuzz CC=$(CLANG) CFLAGS='$(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link'

fuzz-run-%: spec/fuzz/%.c fuzz-engine
	@mkdir -p $(BUILD)/fuzz/corpus/$*
	$(CLANG) $(PROF_CPPFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer $< $(BUILD)/fuzz/libprof.a $(LIBS) -o $(BUILD)/fuzz/$*
	$(FIXED_ADDRESSES) $(BUILD)/fuzz/$* -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=$(BUILD)/fuzz/$*- $(BUILD)/fuzz/corpus/$* $(wildcard spec/fuzz/$*/)
