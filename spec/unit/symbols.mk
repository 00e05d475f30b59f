# The specs of names use a `go`, `rustc`, `node` or `java` that is on the PATH, or else Debian's.
unless_present = $(if $(shell command -v $(1)),,$(2))
TEST_PACKAGES += llvm lld dwz libc6-dbg libdebuginfod1 python3 $(call unless_present,go,golang-go) \
	$(call unless_present,rustc,rustc) $(call unless_present,node,nodejs) $(call unless_present,java,default-jdk-headless)
BENCH_PACKAGES += llvm binutils libc6-dbg python3.11-dbg time
