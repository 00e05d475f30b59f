# The programs whose stacks the sampler's specs walk, and the tools that say what those should be.
TEST_PACKAGES += gdb golang-go libboost-context-dev lld mold musl-tools nodejs openssl python3 redis-server redis-tools rustc strace util-linux
# The allocators that programs bring along.
TEST_PACKAGES += libjemalloc2 libmimalloc-dev libtcmalloc-minimal4

BENCH_PACKAGES += bpftrace linux-perf procps time
