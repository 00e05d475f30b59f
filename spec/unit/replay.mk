# The VMs whose images are replayed.
TEST_PACKAGES += lua5.1 liblua5.1-0-dev liblua5.2-dev liblua5.3-dev libluajit-5.1-dev
