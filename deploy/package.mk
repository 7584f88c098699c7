PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
ZSHDIR ?= $(DATADIR)/zsh/site-functions
# A release gives the program of another architecture.
PROGRAM ?= build/stripped/plimsoll

ACCESSORIES := build/plimsoll.1 $(addprefix build/completion.,bash zsh fish)
LINKS := kubectl-plimsoll kubectl_complete-plimsoll
MANUAL = $(DESTDIR)$(MANDIR)/man1/plimsoll.1
FOR_BASH = $(DESTDIR)$(DATADIR)/bash-completion/completions/plimsoll
FOR_ZSH = $(DESTDIR)$(ZSHDIR)/_plimsoll
FOR_FISH = $(DESTDIR)$(DATADIR)/fish/vendor_completions.d/plimsoll.fish

.PHONY: install uninstall deb release

build/plimsoll.1: build/plimsoll deploy/package/manual.sh
	deploy/package/manual.sh $< >$@

build/completion.%: build/plimsoll
	$< completion $* >$@

install: $(PROGRAM) $(ACCESSORIES)
	install -D -m 755 $(PROGRAM) "$(DESTDIR)$(BINDIR)/plimsoll"
	for link in $(LINKS); do ln -sf plimsoll "$(DESTDIR)$(BINDIR)/$$link"; done
	install -D -m 644 build/plimsoll.1 "$(MANUAL)"
	install -D -m 644 build/completion.bash "$(FOR_BASH)"
	install -D -m 644 build/completion.zsh "$(FOR_ZSH)"
	install -D -m 644 build/completion.fish "$(FOR_FISH)"

uninstall:
	rm -f $(foreach name,plimsoll $(LINKS),"$(DESTDIR)$(BINDIR)/$(name)") \
		"$(MANUAL)" "$(FOR_BASH)" "$(FOR_ZSH)" "$(FOR_FISH)"

DEB_ARCH ?= $(shell dpkg --print-architecture)

deb: build/stripped/plimsoll
	rm -rf build/deb
	$(MAKE) --no-print-directory install DESTDIR=build/deb PREFIX=/usr ZSHDIR=/usr/share/zsh/vendor-completions
	deploy/package/deb.sh build/deb $< $(VERSION) $(DEB_ARCH) build/plimsoll_$(VERSION)_$(DEB_ARCH).deb

build/launcher: deploy/release/launcher.c
	@mkdir -p $(@D)
	$(CC) $(PL_CPPFLAGS) $(WARNINGS) $(HARDENING) $(CFLAGS) $(LDFLAGS) -static -o $@ $<

# `make release URL=...` says where the archives will be, for the krew manifest.
release:
	@deploy/install-packages.sh build release
	@deploy/release/build.sh $(VERSION) $(URL)
