# Real programs for the JVM and for node, and async-profiler.

BENCH_PACKAGES += maven unzip wrk $(if $(shell command -v npm),,npm)
export PROF_JIT_PROGRAMS = $(PROF_CACHE)/jit-programs
JARS = tools.profiler:async-profiler:4.1 org.apache.commons:commons-math3:3.6.1:jar:sources \
	org.apache.tomcat.embed:tomcat-embed-core:9.0.98 org.apache.tomcat:tomcat-annotations-api:9.0.98

.PHONY: jit-programs
ifneq ($(filter jit_frames,$(or $(BENCH),jit_frames)),)
bench: jits jit-programs
endif
jit-programs: | deps-bench
	@mkdir -p $(PROF_JIT_PROGRAMS) && cd $(PROF_JIT_PROGRAMS) && { [ -d node_modules ] || { \
		for jar in $(JARS); do mvn -q -B dependency:copy -Dartifact=$$jar -DoutputDirectory=. || exit; done && \
		unzip -qo async-profiler-*.jar 'linux-x64/*' && unzip -qo commons-math3-*.jar -d math && \
		npm install --silent --prefix . typescript@5.6 rxjs@7 express@4; }; }
