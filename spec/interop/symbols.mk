# CPython writes a perf map from 3.12 on, and Debian 12 has 3.11.

PROF_CACHE ?= $(abspath build/cache)
export PROF_PYTHON_3_12 = $(PROF_CACHE)/python-3.12/bin/python

test-interop: $(PROF_PYTHON_3_12)
$(PROF_PYTHON_3_12):
	micromamba create --quiet --yes --prefix $(PROF_CACHE)/python-3.12 -c conda-forge python=3.12
