# The JDKs and nodes that `make test` does without.

PROF_CACHE ?= $(abspath build/cache)
export PROF_JITS = $(PROF_CACHE)/jits
JITS = $(addprefix $(PROF_JITS)/,openjdk-11 openjdk-21 openjdk-25 nodejs-18 nodejs-22 nodejs-24 nodejs-26)

.PHONY: jits
test-interop: jits
jits:
	@$(MAKE) -s -j1 $(JITS)
$(JITS):
	micromamba create --quiet --yes --prefix $@ -c conda-forge $(subst -,=,$(@F))
