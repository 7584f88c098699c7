VERSION := $(shell sed -n 's/.*PL_VERSION "\(.*\)"/\1/p' include/base/version.h)

CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
CFLAGS ?= -O2 -g

PACKAGES := libbpf libcjson libcurl libevent libevent_openssl mount openssl smartcols yaml-0.1
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Werror
PL_CPPFLAGS := -std=gnu11 -D_GNU_SOURCE -DHASH_NONFATAL_OOM=1 -Iinclude -isystem build/skeletons
HARDENING := -D_FORTIFY_SOURCE=2 -fstack-protector-strong
PL_LDLIBS = -Wl,--as-needed,-z,relro,-z,now $(shell pkg-config --libs $(PACKAGES)) -pthread -lm

SOURCES := $(wildcard userspace/*/*.c)
OBJECTS := $(SOURCES:%.c=build/obj/%.o)

BPF_ARCH ?= $(subst x86_64,x86,$(subst aarch64,arm64,$(shell uname -m)))
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
BPF_CFLAGS = -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Wconversion -Wno-unused-parameter -Werror \
	-D__TARGET_ARCH_$(BPF_ARCH) -Iinclude -idirafter /usr/include/$(shell uname -m)-linux-gnu
BPF_OBJECTS := $(BPF_SOURCES:bpf/%.c=build/bpf/$(BPF_ARCH)/%.o)
# Each filesystem's probes are an object of their own, with a copy of the code that they share.
BPF_COMMON := $(filter-out $(addprefix build/bpf/$(BPF_ARCH)/,ext4% xfs%),$(BPF_OBJECTS))
SKELETONS := build/skeletons/ext4.skel.h build/skeletons/xfs.skel.h build/skeletons/writes.skel.h

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: build/plimsoll

build/plimsoll: $(OBJECTS)
	$(CC) $(LDFLAGS) -o $@ $^ $(PL_LDLIBS)

build/obj/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) $(PL_CPPFLAGS) $(WARNINGS) $(HARDENING) $(CFLAGS) -MD -MP -c -o $@ $<

build/bpf/$(BPF_ARCH)/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

build/skeletons/%.skel.h: $(BPF_OBJECTS)
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(@D)/$*.o $(BPF_COMMON) $(filter $(<D)/$*%,$^)
	$(BPFTOOL) gen skeleton $(@D)/$*.o name pl_$*_bpf >$@

# The probes that find growers share nothing with the meter's.
build/skeletons/writes.skel.h: build/bpf/$(BPF_ARCH)/disk/writes.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(@D)/writes.o $<
	$(BPFTOOL) gen skeleton $(@D)/writes.o name pl_writes_bpf >$@

clean:
	rm -rf build

include $(wildcard tests/*.mk deploy/*.mk)
-include $(shell find build/obj build/bpf build/sanitized -name '*.d' 2>/dev/null)
