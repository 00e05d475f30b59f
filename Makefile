# `make` builds into $(BUILD). Also: deps, demo, test, install, clean, and the targets of spec/*/*.mk.
# V=1 shows the commands.

BUILD ?= build
PREFIX ?= /usr/local
LUA ?= lua5.4
LUADIR ?= $(PREFIX)/share/lua/5.4
LIBDIR ?= $(PREFIX)/lib/lua/5.4
BINDIR ?= $(PREFIX)/bin
SHAREDIR ?= $(PREFIX)/share
ARCH ?= $(shell uname -m)
CLANG ?= clang
ifeq ($(origin CC),default)
CC = $(CLANG)
endif

# Valgrind 3.19 gives up on a process that loads clang's DWARF 5, which would leave prof.callgrind no use.
CFLAGS ?= -O2 -gdwarf-4
LUA_INCDIR ?= /usr/include/lua5.4
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
PROF_CPPFLAGS = -std=c11 -D_GNU_SOURCE -Icsrc -Ibpf -iquote . -isystem $(LUA_INCDIR) \
	-DPROF_BPF_FOLDER='"$(BUILD)/bpf"' -DPROF_SYSTEM_CALLS='"$(BUILD)/system_calls.h"'
PROF_CFLAGS = $(PROF_CPPFLAGS) -fPIC -fvisibility=hidden -pthread -MMD -MP $(WARNINGS)
LIBS = -lbpf -lelf -liberty -llzma -lz $(if $(filter x86_64,$(ARCH)),-lZydis) -lm -pthread
BPF_CFLAGS = -std=gnu11 -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -ffreestanding -MMD -MP \
	-D__$(ARCH)__ -Ibpf -iquote . -idirafter /usr/include -idirafter /usr/include/$(shell uname -m)-linux-gnu

# Of libdw-dev only dwarf.h is used.
BUILD_PACKAGES = make clang libc6-dev lua5.4 liblua5.4-dev libbpf-dev libelf-dev libdw-dev libiberty-dev \
	liblzma-dev zlib1g-dev libzydis-dev libpfm4-dev libdebuginfod-dev libcurl4-openssl-dev lua-argparse \
	lua-cjson lua-zlib
TEST_PACKAGES = lua-busted lua-check xz-utils gcc g++ binutils
# Debian's programs are stripped. These have the names of the C library's and the interpreters' own functions;
# after Debian 12 the latter are in another archive.
DEMO_PACKAGES = lua-check libc6-dbg $(if $(filter 12.%,$(file </etc/debian_version)),liblua5.1-0-dbg liblua5.4-0-dbg)

# $(Q) hides a command. $(BUILDING) does too, and announces the first of them, unless make is to be silent.
VERBOSE = $(filter-out 0,$(V))
Q = $(if $(VERBOSE),,@)
BUILDING = $(Q)$(if $(VERBOSE)$(announced)$(findstring s,$(firstword -$(MAKEFLAGS))),,\
	$(eval announced = yes)$(info Building prof (V=1 shows the commands)))

SOURCES = $(filter-out csrc/preload/%,$(wildcard csrc/*/*.c csrc/*/*/*.c))
OBJECTS = $(SOURCES:%.c=$(BUILD)/%.o)
WALKERS = $(patsubst %.c,$(BUILD)/%.o,$(wildcard bpf/runtime/*/*.bpf.c))
MECHANISM = $(filter-out $(BUILD)/csrc/bind/%,$(OBJECTS))
MODULE = $(BUILD)/lib/prof/core.so
PRELOAD = $(BUILD)/lib/prof/preload.so
DRIVERS = $(patsubst spec/drivers/%.c,$(BUILD)/drivers/%,$(wildcard spec/drivers/*.c))

.PHONY: all deps demo drivers test install clean
all: $(MODULE) $(PRELOAD) $(BUILD)/bin/prof

# Each part of the test suite brings its own targets and packages.
include $(wildcard spec/*/*.mk)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(BUILDING)$(CC) $(PROF_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(BUILDING)$(CLANG) $(BPF_CFLAGS) $(BPF_FLAGS) -c $< -o $@

# The kernel's tracepoints have the names of system calls, and only its headers the numbers.
$(BUILD)/system_calls.h:
	@mkdir -p $(@D)
	$(BUILDING)$(CC) $(CPPFLAGS) -dM -E -include sys/syscall.h -x c /dev/null -o $@.macros
	@sed -n 's/^#define SYS_\([a-z0-9_]*\) .*/SYSTEM_CALL(\1)/p' $@.macros > $@

$(BUILD)/csrc/bind/data/system_calls.o: $(BUILD)/system_calls.h
$(BUILD)/csrc/sampler/bpf/programs.o: $(BUILD)/bpf/sampler.bpf.o
$(BUILD)/csrc/runtime/registry.o: $(WALKERS)

# nodelete: a host may close its Lua state while the C library still holds our thread's destructors.
$(MODULE): $(OBJECTS)
	@mkdir -p $(@D)
	$(BUILDING)$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-z,nodelete,--as-needed,--exclude-libs,ALL $^ $(LIBS) -o $@

# It runs in other people's programs, so it takes no sanitizer or other flag of the build's.
$(PRELOAD): $(wildcard csrc/preload/* bpf/*.h bpf/runtime/*/*.h bpf/runtime/*/*/*.h) csrc/base/hash.h
	@mkdir -p $(@D)
	$(BUILDING)$(CC) -std=c11 -D_GNU_SOURCE -Icsrc -Ibpf -iquote . -O2 -fno-builtin -fno-stack-protector -U_FORTIFY_SOURCE \
		-fPIC -fvisibility=hidden -shared $(WARNINGS) -Wl,-z,now,-z,noexecstack,-Bsymbolic-functions $(filter %.c,$^) -o $@

# $(call launcher,LUA_FOLDER,C_FOLDER) prints the command with its own modules first on the path.
launcher = { echo '\#!/usr/bin/env $(LUA)'; \
	echo 'package.path = [[$(1)/?.lua;$(1)/?/init.lua;]] .. package.path'; \
	echo 'package.cpath = [[$(2)/?.so;]] .. package.cpath'; sed 1d lua/bin/prof; }

$(BUILD)/bin/prof: lua/bin/prof
	@mkdir -p $(@D)
	@$(call launcher,$(abspath lua),$(abspath $(BUILD)/lib)) > $@
	@chmod +x $@

$(BUILD)/libprof.a: $(MECHANISM)
	@rm -f $@
	@$(AR) rcs $@ $^

# Programs through which specs and benchmarks reach C code that has no Lua binding.
drivers: $(DRIVERS)
$(BUILD)/drivers/%: spec/drivers/%.c $(BUILD)/libprof.a
	@mkdir -p $(@D)
	$(BUILDING)$(CC) $(PROF_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $< $(BUILD)/libprof.a $(LIBS) -o $@

# $(call apt_install,PACKAGES) installs the missing ones, so it needs no privileges when none is.
# What apt and dpkg print is shown only if they fail.
apt_install = missing=$$(for name in $(sort $(1)); do \
	dpkg-query -W -f '$${Status}\n' $$name 2>/dev/null | grep -q 'ok installed' || echo $$name; done); \
	[ -z "$$missing" ] || { sudo=$$([ $$(id -u) = 0 ] || echo sudo); echo Installing $$missing; \
	log=$$({ $$sudo apt-get update -qq && $$sudo env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends $$missing; } $(if $(VERBOSE),>&2,2>&1)) || \
	{ printf '%s\n' "$$log" >&2; exit 1; }; }

# The test suite's packages are large, so `make deps demo` leaves them out.
deps:
	@$(call apt_install,$(BUILD_PACKAGES) $(if $(filter demo,$(MAKECMDGOALS)),$(DEMO_PACKAGES)) \
		$(if $(filter-out deps,$(MAKECMDGOALS)),$(if $(filter test,$(MAKECMDGOALS)),$(TEST_PACKAGES)),$(TEST_PACKAGES)))
ifneq ($(filter deps,$(MAKECMDGOALS)),)
$(OBJECTS) $(WALKERS) $(PRELOAD) $(BUILD)/bpf/sampler.bpf.o $(BUILD)/system_calls.h demo test: | deps
endif

# After `sudo make`, the build folder is root's.
demo: all
	$(Q)folder=$$([ -w $(BUILD) ] && echo $(abspath $(BUILD)) || mktemp -d) && \
		$(BUILD)/bin/prof docs/demo.lua $$folder/demo.html lua spec

BUSTED = PROF_BUILD=$(abspath $(BUILD)) $(TEST_ENV) $(LUA) /usr/bin/busted $(BUSTED_FLAGS)
# With no SPECS, two halves that take about as long run side by side.
FIRST_HALF = spec/unit $(wildcard spec/live/[a-h]*_spec.lua)
SECOND_HALF = $(filter-out $(FIRST_HALF),$(wildcard spec/live/*_spec.lua))
test: all drivers
ifdef SPECS
	$(Q)$(BUSTED) $(SPECS)
else
	$(Q)$(BUSTED) $(FIRST_HALF) > $(BUILD)/first-half.log 2>&1 & first=$$!; \
		$(BUSTED) $(SECOND_HALF); second=$$?; wait $$first; first=$$?; \
		cat $(BUILD)/first-half.log; [ $$first$$second = 00 ]
endif

install: all
	install -D -m 755 $(MODULE) $(DESTDIR)$(LIBDIR)/prof/core.so
	install -m 755 $(PRELOAD) $(DESTDIR)$(LIBDIR)/prof/preload.so
	cd lua && find prof -type f -exec install -D -m 644 {} $(abspath $(DESTDIR)$(LUADIR))/{} \;
	install -d $(DESTDIR)$(BINDIR)
	$(call launcher,$(LUADIR),$(LIBDIR)) > $(DESTDIR)$(BINDIR)/prof
	chmod 755 $(DESTDIR)$(BINDIR)/prof
ifneq ($(SHAREDIR),)
	install -D -m 644 docs/prof.1 $(DESTDIR)$(SHAREDIR)/man/man1/prof.1
	install -D -m 644 lua/bin/prof.bash $(DESTDIR)$(SHAREDIR)/bash-completion/completions/prof
	install -D -m 644 -t $(DESTDIR)$(SHAREDIR)/doc/prof $(filter-out docs/prof.1,$(wildcard docs/*))
endif

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(WALKERS:.o=.d) $(wildcard $(BUILD)/bpf/*.d $(BUILD)/drivers/*.d)
