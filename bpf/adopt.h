/* How an inode comes to belong to a scope: by birth, by ancestry, or by a visit from userspace. */
#pragma once

#include "ledger.h"

/* A new inode takes its directory's scope. */
int adopt_newborn(const struct facts *facts, const struct pl_inode_entry *directory);

/* Finds the scope of an inode that a scan has yet to reach, or cannot. */
int adopt_touched(const struct facts *facts);

/* Handles one pl_visit of an inode on a filesystem of the given type. Returns whether the inode is
 * in a scope; the caller then reads its size. */
struct visit_request {
    __u64 item_address;
    __u64 magic;
    __u64 scope_id;
};
int adopt_visited(const struct visit_request *request, struct facts *ret_facts);
