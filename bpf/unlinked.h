/* A quota must count the unlinked files that a pod's other processes hold, and cannot wait for the
 * agent's proof. So the probes list them, and a hook checks each one at the moment that it decides.
 */
#pragma once

#include "groups.h"

int unlinked_list(const struct pl_inode_entry *entry, const struct pl_inode_key *key);
/* Raises the check's `other_open_bytes` to the sum of those that are still open. */
int unlinked_add_open(struct check *check, __u32 tenant_id);

static __always_inline void list_if_unlinked(const struct pl_inode_entry *entry,
                                             const struct pl_inode_key *key)
{
    if (globals.node.quotas && entry->charge.unlinked && entry->charge.kib)
        unlinked_list(entry, key);
}
