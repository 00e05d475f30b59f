# Seeds of the targets that name addresses. They are compiled or packed, so they are made here.

fuzz-run-elf_names fuzz-run-go_table fuzz-run-kallsyms fuzz-run-jit_files fuzz-run-demangle: fuzz-symbol-seeds

.PHONY: fuzz-symbol-seeds
fuzz-symbol-seeds:
	@LUA_PATH_5_4='./?.lua;./?/init.lua;;' $(LUA) spec/fuzz/symbol_seeds.lua $(BUILD)/fuzz/corpus
