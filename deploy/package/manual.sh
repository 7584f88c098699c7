#!/bin/bash
# Prints the man page. Each command's section is its --help, so the two cannot disagree.
#
#   manual.sh PLIMSOLL
set -euo pipefail

plimsoll=$1

commands() {
    "$plimsoll" --help | sed -n '/^Commands:/,/^$/ s/^  \([a-z]\+\).*/\1/p'
}

escape() {
    sed 's/\\/\\e/g; s/-/\\-/g; s/`/\\(ga/g; s/'\''/\\(aq/g; s/^\./\\\&./'
}

# Sets a --help as paragraphs, so that it is filled to the reader's width.
typeset_help() {
    awk '
        /^Usage: /    { print ".B " substr($0, 8); next }
        /^Flags:$/    { part = "flags"; next }
        /^Examples:$/ { part = "examples"; print ".PP\nExamples:\n.RS 2\n.EX"; next }
        /^$/          { if (!part && NR == 2) print ".PP"; next }
        part == "flags" && /^  (\\-., |    )\\-\\-/ {
            sub(/^ +/, "")
            split($0, columns, /  +/)
            if (columns[1] !~ /help$/) print ".TP\n\\fB" columns[1] "\\fR" (2 in columns ? "\n" columns[2] : "")
            next
        }
        part == "flags"    { sub(/^ +/, "") }
        part == "examples" { sub(/^  /, "") }
        { print }
        END { print ".EE\n.nh\n.RE" }'
}

cat <<ROFF
.TH PLIMSOLL 1 "" "$("$plimsoll" --version)" "User Commands"
.nh
.ad l
.SH NAME
plimsoll \- hold pods and commands to their disk limits, and schedule on real free disk
.SH SYNOPSIS
.B plimsoll
.IR command " [" flags ]
.br
.B kubectl plimsoll
.IR command " [" flags ]
.SH DESCRIPTION
Plimsoll counts the disk space that a pod or a command holds as it writes, with eBPF, and stops the
writer at its limit.
In a Kubernetes cluster it evicts pods that pass their ephemeral-storage limits, publishes each
node's real capacity and CSI attachments, and checks pods against them before they are scheduled.
.SH COMMANDS
ROFF
for command in $(commands); do
    echo ".SS $command"
    "$plimsoll" "$command" --help | escape | typeset_help
done
cat <<'ROFF'
.SH ENVIRONMENT
.TP
.B KUBECONFIG
The kubeconfig files to read, separated by colons.
.TP
.B NO_COLOR
Turns color off.
.SH EXIT STATUS
2 means bad usage or input, with the cause on standard error.
.B run
exits 137 when it stopped its command, and otherwise as the command did.
.B fit
exits 1 when no node fits,
.B top
when its answer is incomplete,
.B explain
when there is no trace of the pod, and
.B doctor
when a check fails.
.SH SEE ALSO
.BR kubectl (1),
.BR du (1)
ROFF
