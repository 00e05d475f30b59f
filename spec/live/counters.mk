TEST_PACKAGES += linux-perf valgrind

