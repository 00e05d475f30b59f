# The versions of Python that `make test` does without, and real programs for them. A `t` is a free-threaded build.

PROF_CACHE ?= $(abspath build/cache)
export PROF_PYTHONS = $(PROF_CACHE)/pythons
PYTHONS = $(addprefix $(PROF_PYTHONS)/,3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15)

export PROF_PYTHON_PROGRAMS = $(PROF_CACHE)/python-programs

.PHONY: pythons
test-interop layouts: pythons
test-interop deps-bench: $(PROF_PYTHON_PROGRAMS)/bin/py-spy
$(PROF_PYTHON_PROGRAMS)/bin/py-spy: | pythons
	micromamba create --quiet --yes --prefix $(PROF_PYTHON_PROGRAMS) -c conda-forge python=3.13 pip flask gunicorn gevent \
		pandas pytest networkx
	$(@D)/pip install --quiet --root-user-action=ignore lupa py-spy
pythons:
	@$(MAKE) -s -j1 $(PYTHONS)
$(PROF_PYTHONS)/%t:
	micromamba create --quiet --yes --prefix $@ -c conda-forge python-freethreading=$*
$(PROF_PYTHONS)/%:
	micromamba create --quiet --yes --prefix $@ -c conda-forge python=$*
