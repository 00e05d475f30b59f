# The producers of what prof reads. Debian 12 has no samply.

PROF_CACHE ?= $(abspath build/cache)
SAMPLY_VERSION = 0.13.1
SAMPLY_HOME = $(PROF_CACHE)/samply-$(SAMPLY_VERSION)
export PROF_SAMPLY = $(SAMPLY_HOME)/bin/samply

$(PROF_SAMPLY):
	micromamba create --quiet --yes --prefix $(SAMPLY_HOME) -c conda-forge samply=$(SAMPLY_VERSION)

test-interop: $(PROF_SAMPLY)
