.PHONY: deps
# `make deps ONLY=build` leaves out what only the tests need.
deps:
	@deploy/install-packages.sh $(or $(ONLY),build check lab test lint)

# Says what to do about a missing package before a compiler says something less useful.
$(OBJECTS) $(BPF_OBJECTS): | build/toolchain-found

build/toolchain-found:
	@{ pkg-config --exists --print-errors $(PACKAGES) && $(CLANG) --version && $(BPFTOOL) version && \
		$(CC) -E -include uthash.h -x c /dev/null; } >/dev/null || \
		{ echo "A compiler or library is missing: run 'make deps' as root." >&2; exit 1; }
	@mkdir -p $(@D) && touch $@
