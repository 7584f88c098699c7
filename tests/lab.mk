# The images that a lab starts with: busybox and the programs of tests/tools.
.PHONY: test-images
test-images: $(addprefix build/test-images/,pause.tar test.tar volume.tar)

TEST_PROGRAMS := $(patsubst tests/%.c,build/%,$(wildcard tests/tools/*.c))
PACK_BUSYBOX = mkdir -p $(@D) && ROOTFS=build/applets deploy/image/pack.sh $@
BUSYBOX = "$$(command -v busybox)"

build/applets/.linked:
	@mkdir -p $(@D)/bin $(@D)/etc && mkdir -p -m 1777 $(@D)/tmp
	@for applet in $$(busybox --list); do ln -sf /usr/bin/busybox $(@D)/bin/$$applet; done
	@touch $@

build/test-images/pause.tar: build/applets/.linked deploy/image/pack.sh
	@$(PACK_BUSYBOX) localhost/plimsoll-pause:lab \
		'{"Cmd": ["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]}' $(BUSYBOX)

build/test-images/test.tar: build/applets/.linked deploy/image/pack.sh $(TEST_PROGRAMS)
	@$(PACK_BUSYBOX) localhost/plimsoll-test:lab '{"Cmd": ["sh"]}' $(BUSYBOX) $(TEST_PROGRAMS)

build/test-images/volume.tar: build/applets/.linked deploy/image/pack.sh $(TEST_PROGRAMS)
	@$(PACK_BUSYBOX) localhost/plimsoll-test:volume '{"Cmd": ["sh"], "Volumes": {"/volume": {}}}' \
		$(BUSYBOX) $(TEST_PROGRAMS)
