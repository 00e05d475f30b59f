# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS; FUZZ=NAME picks one. Corpora and findings stay in
# $(BUILD)/fuzz. The first inputs are made by the programs of spec/fuzz/seeds.

FUZZ ?= $(basename $(notdir $(wildcard spec/fuzz/*.c)))
FUZZ_SECONDS ?= 60
FUZZ_CFLAGS = -O1 -g -fno-omit-frame-pointer $(SANITIZE_address)
FUZZ_PACKAGES = liblua5.1-0 liblua5.3-0 libluajit-5.1-2
CORPORA = $(BUILD)/fuzz/corpus

.PHONY: fuzz fuzz-library fuzz-seeds
fuzz: $(addprefix fuzz-run-,$(FUZZ))

fuzz-library: deps-sanitize
	@$(MAKE) -s $(BUILD)/fuzz/libprof.a BUILD=$(BUILD)/fuzz CC=$(CLANG) CFLAGS='$(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link'

fuzz-seeds: deps-sanitize
	@$(call apt_install,$(FUZZ_PACKAGES))
	@mkdir -p $(patsubst spec/fuzz/%.c,$(CORPORA)/%,$(wildcard spec/fuzz/*.c))
	@LUA_PATH_5_4='./?.lua;./?/init.lua;;' $(LUA) spec/fuzz/seeds/files.lua $(CORPORA)
	@for name in records lua_vm; do $(CLANG) $(PROF_CPPFLAGS) spec/fuzz/seeds/$$name.c -o $(BUILD)/fuzz/seed && \
		(cd $(CORPORA)/$$name && ../../seed) || exit; done

fuzz-run-%: spec/fuzz/%.c fuzz-library fuzz-seeds
	@$(CLANG) $(PROF_CPPFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer $< $(BUILD)/fuzz/libprof.a $(LIBS) -o $(BUILD)/fuzz/$*
	$(FIXED_ADDRESSES) $(BUILD)/fuzz/$* -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=$(BUILD)/fuzz/$*- $(CORPORA)/$*
