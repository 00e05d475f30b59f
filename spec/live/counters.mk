TEST_PACKAGES += linux-perf valgrind

# Valgrind 3.19 gives up on a process that loads clang's DWARF 5, which would leave prof.callgrind no use.
ifeq ($(origin CFLAGS),file)
CFLAGS += -gdwarf-4
$(OBJECTS): spec/live/counters.mk
endif
