#pragma once

#include "ledger.h"
#include "request.h"

/* What a call would add to a scope. */
struct growth {
    __s64 bytes;
    __s64 inodes;
};

/* The blocks in a request's range that are surely not charged yet. */
int growth_count_new(const struct pl_inode_entry *entry, struct request *request,
                     struct growth *growth);
/* Less those for which a clone's source has no data. */
int growth_leave_out_holes(const struct pl_inode_entry *entry, struct request *request,
                           struct growth *growth);

/* The least that a resolved request adds to its file's charge, which must be fresh. It may find
 * that the request is doubtful. */
static __always_inline void growth_of(const struct pl_inode_entry *entry, struct request *request,
                                      struct growth *ret)
{
    *ret = (struct growth){ 0 };
    if (request->length || request->kind == REQUEST_RESIZE)
        growth_count_new(entry, request, ret);
    if (ret->bytes && request->kind == REQUEST_CLONE)
        growth_leave_out_holes(entry, request, ret);
}
