PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man

.PHONY: install uninstall deb

build/plimsoll.1: build/plimsoll deploy/package/manual.sh
	deploy/package/manual.sh $< >$@

install: build/stripped/plimsoll build/plimsoll.1
	install -D -m 755 build/stripped/plimsoll "$(DESTDIR)$(BINDIR)/plimsoll"
	ln -sf plimsoll "$(DESTDIR)$(BINDIR)/kubectl-plimsoll"
	install -D -m 644 build/plimsoll.1 "$(DESTDIR)$(MANDIR)/man1/plimsoll.1"

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/plimsoll" "$(DESTDIR)$(BINDIR)/kubectl-plimsoll" \
		"$(DESTDIR)$(MANDIR)/man1/plimsoll.1"

deb: build/stripped/plimsoll build/plimsoll.1
	rm -rf build/deb
	$(MAKE) --no-print-directory install DESTDIR=build/deb PREFIX=/usr
	deploy/package/deb.sh build/deb $(VERSION) build/plimsoll_$(VERSION)_$$(dpkg --print-architecture).deb
