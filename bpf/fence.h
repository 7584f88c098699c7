#pragma once

#include "ledger.h"

/* Compares the groups of an entry's scope with their thresholds, after a reading that it has just
 * posted. Wakes userspace on what is possible, and stops the current task on what is certain. */
int fence_check(const struct pl_inode_entry *entry, const struct reading *reading);

/* Remembers the current task as the one that last changed the scope. */
int fence_name_writer(struct pl_scope_slot *scope);

static __always_inline void note_writer(struct pl_scope_slot *scope)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (scope->writer.thread_group != (__u32)task->tgid && !(task->flags & PF_KTHREAD))
        fence_name_writer(scope);
}
