# The images that a lab starts with: busybox and the programs of tests/tools.
.PHONY: test-images
test-images: $(addprefix build/test-images/,pause.tar test.tar volume.tar)

TEST_PROGRAMS := $(patsubst tests/%.c,build/%,$(wildcard tests/tools/*.c))
PACK_BUSYBOX = mkdir -p $(@D) && ROOTFS=build/busybox deploy/image/pack.sh $@

build/busybox/bin/busybox:
	@mkdir -p $(@D) build/busybox/etc && mkdir -p -m 1777 build/busybox/tmp
	@for applet in $$(busybox --list); do ln -sf busybox $(@D)/$$applet; done
	@cp --remove-destination "$$(command -v busybox)" $@

build/test-images/pause.tar: build/busybox/bin/busybox deploy/image/pack.sh
	@$(PACK_BUSYBOX) localhost/plimsoll-pause:lab \
		'{"Cmd": ["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]}'

build/test-images/test.tar: build/busybox/bin/busybox deploy/image/pack.sh $(TEST_PROGRAMS)
	@$(PACK_BUSYBOX) localhost/plimsoll-test:lab '{"Cmd": ["sh"]}' $(TEST_PROGRAMS)

build/test-images/volume.tar: build/busybox/bin/busybox deploy/image/pack.sh $(TEST_PROGRAMS)
	@$(PACK_BUSYBOX) localhost/plimsoll-test:volume '{"Cmd": ["sh"], "Volumes": {"/volume": {}}}' \
		$(TEST_PROGRAMS)
