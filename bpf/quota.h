/* Judges a call before it has any effect. One that would certainly carry a group past its quota is
 * refused. Where there is no quota, one that would carry it past its fence meets the fence now.
 * Both return 0, or the error for the call. */
#pragma once

#include "pending.h"

/* Draws a call's length from the allowance of each of the file's groups. Returns whether they all
 * had that much, so that it needs no look. */
int quota_covers(const struct pl_inode_entry *entry, __u64 length);

int quota_catch_up(struct pl_inode_entry *entry);
int quota_examine(struct pl_inode_entry *entry, struct request *request);

/* The request must be flat. Inlined, since catching up takes all the frames that are left. */
static __always_inline int quota_judge_write(struct pl_inode_entry *entry, struct request *request)
{
    struct pl_scope_slot *scope = live_scope(entry);
    if (!scope || quota_covers(entry, request->length) || !current_is_tenant(scope->tenant))
        return 0;
    quota_catch_up(entry);
    request_resolve(request);
    /* The note comes first, so that of two calls that race, at least one sees the other. */
    pending_note(entry, request);
    int error = quota_examine(entry, request);
    if (error)
        pending_withdraw(entry);
    return error;
}

/* For a new inode in a directory of this scope. */
int quota_judge_birth(__u32 scope_id, const struct growth *growth);
