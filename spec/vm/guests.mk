# `make test-vm` runs spec/vm and spec/live in each of GUESTS; spec/vm/run runs any one command.

GUESTS ?= x86_64 x86_64-lockdown arm64 arm64-exact arm64-16k
GUEST_SPECS = $(if $(filter command line,$(origin SPECS)),$(SPECS),spec/vm spec/live)

# What the guests' root holds. It is also the sysroot of the cross build.
GUEST_PACKAGES += $(filter-out make clang,$(BUILD_PACKAGES)) libstdc++-12-dev busybox-static base-passwd bash dash \
	coreutils debianutils diffutils findutils grep sed mawk gzip tar xz-utils util-linux mount procps binutils \
	lua-busted
GUEST_PACKAGES_arm64 = default-jre-headless nodejs
CROSS = $(if $(filter x86_64,$(shell uname -m)),aarch64,x86-64)-linux-gnu
VM_PACKAGES = cpio xz-utils gcc g++ gcc-$(CROSS) g++-$(CROSS)

# Guests are slow, so each leaves out what the host has shown and what cannot differ there. The x86_64 guest is for
# its older kernel, and so has no use for what prof does in user space.
SEEN_ON_HOST = 'targets on the perf' 'a session on the perf' 'stacks on the perf back end, ' 'several events on the perf' \
	'on the ptrace back end' 'labels on the perf' 'stats.runtime' 'a function with several names' 'scopes of labels' \
	'an option that is given twice' 'options are checked'
IN_USER_SPACE = 'stacks on the perf' 'stacks on the BPF back end, launched' 'inferred from code' 'PLT stubs' \
	'the search for a probe' 'a symbolizer for a process'
IN_OTHER_GUEST = 'stacks on the BPF back end, attached'
leave_out = $(subst ' ',' --filter-out=',--filter-out=$(strip $(1)))
TAGS_x86_64 = --exclude-tags=host,lockdown,arm64,pauth,exact $(call leave_out,$(SEEN_ON_HOST) $(IN_USER_SPACE))
TAGS_arm64 = --exclude-tags=host,lockdown,x86_64,pauth,exact $(call leave_out,$(SEEN_ON_HOST) $(IN_OTHER_GUEST))
TAGS_arm64-pauth = --exclude-tags=host,lockdown,x86_64,exact
TAGS_arm64-16k = --exclude-tags=host,lockdown,x86_64,exact --tags=pages,pauth
TAGS_x86_64-lockdown = --tags=lockdown
TAGS_arm64-exact = --tags=exact

.PHONY: deps-vm guest-packages test-vm
deps-vm:
	@$(call apt_install,$(BUILD_PACKAGES) $(VM_PACKAGES))

guest-packages:
	@echo $(GUEST_PACKAGES) $(GUEST_PACKAGES_$(GUEST_ARCH))

test-vm: $(addprefix test-vm-,$(GUESTS))
test-vm-%: deps-vm
	PROF_GUEST_TIMEOUT=$${PROF_GUEST_TIMEOUT:-2400} spec/vm/run $* lua5.4 /usr/bin/busted $(TAGS_$*) $(BUSTED_FLAGS) $(GUEST_SPECS)
