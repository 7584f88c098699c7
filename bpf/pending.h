/* Large calls that a quota has admitted, and that are still running. Without them, two copies that
 * each fit would both be let through. */
#pragma once

#include "groups.h"
#include "growth.h"

/* Notes the current task's call, and takes that back if it is refused. */
int pending_note(const struct pl_inode_entry *entry, struct request *request);
int pending_withdraw(const struct pl_inode_entry *entry);
/* Adds what other tasks' calls have yet to write to the check's `other_open_bytes`. */
int pending_add(struct check *check, const struct pl_inode_entry *entry);
