# The servers that the cookbook asks about, beside nginx.

INTEROP_PACKAGES += postgresql-15 postgresql-client-15 curl
