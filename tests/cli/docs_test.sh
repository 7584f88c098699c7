#!/bin/bash
# What the manual, the chart and the code point at must exist.
. "$(dirname "$0")/../lib/test.sh"

pages() {
    echo README.md CHANGELOG.md
    find docs -name '*.md'
}

# anchors_of PAGE: as GitHub makes them from its headings.
anchors_of() {
    sed -n 's/^#\+ //p' "$1" | tr '[:upper:] ' '[:lower:]-' | tr -cd 'a-z0-9\n-'
}

# assert_link PAGE LINK
assert_link() {
    local path=${2%%#*} target=$1
    [[ -z $path ]] || target=$(dirname "$1")/$path
    [[ -e $target ]] || fail "$1: nothing is at $2"
    [[ $2 != *#* ]] || grep -qxF "${2#*#}" <(anchors_of "$target") || fail "$1: no heading for $2"
}

test_every_link_leads_somewhere() {
    local page link
    for page in $(pages); do
        while read -r link; do
            assert_link "$page" "$link"
        done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
    done
}

test_the_code_names_only_pages_that_exist() {
    local page
    while read -r page; do
        assert test -e "$page"
    done < <(grep -rhoE 'docs/[a-z/-]+\.md' bpf deploy include tests userspace | sort -u)
}

test_the_readme_leads_to_every_page() {
    local page
    while read -r page; do
        assert grep -qF "($page" README.md
    done < <(find docs -name '*.md')
}

test_the_guide_pushes_the_tag_that_the_chart_pulls() {
    assert grep -qF "/plimsoll:$("$PLIMSOLL" --version | cut -d ' ' -f 2)" docs/guides/install.md
}

run_cases test_every_link_leads_somewhere test_the_code_names_only_pages_that_exist \
    test_the_readme_leads_to_every_page test_the_guide_pushes_the_tag_that_the_chart_pulls
