IMAGE := localhost/plimsoll:$(VERSION)
CHART := deploy/helm/plimsoll

.PHONY: image manifest

image: build/image.tar

build/stripped/plimsoll: build/plimsoll
	@mkdir -p $(@D)
	strip -o $@ $<

build/image.tar: build/stripped/plimsoll $(wildcard deploy/image/*.sh)
	deploy/image/pack.sh $@ $(IMAGE) '{"Entrypoint": ["/usr/bin/plimsoll"]}' $<

build/plimsoll.yaml: deploy/namespace.yaml $(shell find $(CHART) -type f)
	@mkdir -p $(@D)
	@{ echo '# Rendered from $(CHART) by `make manifest`.' && cat $< && \
		PATH=$$(tests/lab/kubernetes-path helm) && \
		helm template plimsoll $(CHART) --namespace plimsoll --include-crds; } >$@
	@sed -i '/^$$/d' $@

manifest: build/plimsoll.yaml
	cp $< deploy/plimsoll.yaml
