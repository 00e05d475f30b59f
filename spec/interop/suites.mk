# Programs that switch stacks or throw, with their own test suites.

INTEROP_PACKAGES += python3-greenlet python3-psutil python3-objgraph googletest
