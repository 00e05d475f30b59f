# Debian's Python, and what it takes to embed it.
TEST_PACKAGES += python3 libpython3-dev
GUEST_PACKAGES += python3
