TEST_PACKAGES += python3 openssl ca-certificates
