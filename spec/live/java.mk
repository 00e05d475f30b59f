# Debian's JDK.
TEST_PACKAGES += default-jdk-headless
