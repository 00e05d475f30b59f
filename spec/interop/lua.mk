# Hosts and versions of Lua that `make test` does without. Debian's are unpacked, since some conflict with `luajit`.

PROF_CACHE ?= $(abspath build/cache)
export PROF_LUAS = $(PROF_CACHE)/luas
LUA_HOSTS = nginx libnginx-mod-http-lua libnginx-mod-http-ndk lua-resty-core lua-resty-lrucache libluajit2-5.1-2 \
	libluajit2-5.1-common tarantool
INTEROP_PACKAGES += lua-cjson libpcre3 libreadline8 libicu72 libcurl4 libyaml-0-2 libzstd1 libssl3 libgomp1 wrk

test-interop: $(PROF_LUAS)/hosts $(PROF_LUAS)/lua-5.5 $(PROF_LUAS)/openresty
$(PROF_LUAS)/hosts: | deps-interop
	rm -rf $@.part && mkdir -p $@.part
	cd $@.part && apt-get download -qq -o APT::Sandbox::User=$$(id -un) $(LUA_HOSTS) && \
		for deb in *.deb; do dpkg -x $$deb . && rm $$deb; done
	mv $@.part $@
$(PROF_LUAS)/lua-5.5:
	micromamba create --quiet --yes --prefix $@ -c conda-forge lua=5.5
$(PROF_LUAS)/openresty: | $(PROF_LUAS)/lua-5.5
	micromamba create --quiet --yes --prefix $@ -c conda-forge 'luajit-openresty>=2.1_20260114'
