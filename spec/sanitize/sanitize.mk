# `make test-sanitize` is test-address (ASan, LSan and UBSan) and test-thread (TSan), each in its own build folder.

SANITIZE_PACKAGES = libclang-rt-dev llvm
SANITIZE_address = -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_thread = -fsanitize=thread
# Only the live specs start threads.
SPECS_address = spec/unit spec/live
SPECS_thread = spec/live
SANITIZED_SPECS = $(if $(filter command line,$(origin SPECS)),$(SPECS),$(SPECS_$*))
SANITIZED_LUA = $(abspath $(BUILD)/$*/interpreter)
# clang 14's runtimes cannot lay out their shadow memory under more than 28 bits of address randomization.
FIXED_ADDRESSES = $(if $(filter x86_64:29 x86_64:3%,$(ARCH):$(shell cat /proc/sys/vm/mmap_rnd_bits 2>/dev/null)),setarch -R)
# Their guess at the thread-local storage of loaded libraries is sometimes wrong, and crashes them.
COMMON_OPTIONS = exitcode=99:allocator_may_return_null=1:intercept_tls_get_addr=0
SANITIZER_OPTIONS = ASAN_OPTIONS=$(COMMON_OPTIONS):malloc_context_size=10 TSAN_OPTIONS=$(COMMON_OPTIONS):halt_on_error=1 \
	UBSAN_OPTIONS=exitcode=99:print_stacktrace=1

.PHONY: deps-sanitize test-sanitize test-address test-thread
deps-sanitize:
	@$(call apt_install,$(BUILD_PACKAGES) $(TEST_PACKAGES) $(SANITIZE_PACKAGES))

$(BUILD)/%/interpreter: spec/sanitize/interpreter.c | deps-sanitize
	@mkdir -p $(@D)
	$(CLANG) -g $(SANITIZE_$*) -isystem $(LUA_INCDIR) $< -llua5.4 -rdynamic -o $@

test-sanitize: test-address test-thread
test-address test-thread: test-%: $(BUILD)/%/interpreter
	$(MAKE) --no-print-directory test BUILD=$(BUILD)/$* CC=$(CLANG) LUA=$(SANITIZED_LUA) SPECS='$(SANITIZED_SPECS)' \
		CFLAGS='-O1 -g -fno-omit-frame-pointer $(SANITIZE_$*)' BUSTED_FLAGS='--exclude-tags=unsanitized $(BUSTED_FLAGS)' \
		TEST_ENV='PROF_SANITIZER=$* PROF_LUA=$(SANITIZED_LUA) $(SANITIZER_OPTIONS) $(FIXED_ADDRESSES)'
