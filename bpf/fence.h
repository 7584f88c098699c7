#pragma once

#include "groups.h"

/* Compares the groups of an entry's scope with their thresholds, after a reading that it has just
 * posted. Wakes userspace on what is possible, and stops the current task on what is certain. */
int fence_check(const struct pl_inode_entry *entry, const struct reading *reading);

/* Kills the current task, and latches the check's figures with the bytes that its call was about to
 * add. Returns whether the signal was sent. */
int fence_fire(struct pl_group_slot *group, const struct check *check, __s64 call_bytes);

/* Fills in the current task. */
int fence_name_writer(struct pl_writer *writer);

static __always_inline void note_writer(struct pl_scope_slot *scope)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (scope->writer.thread_group != (__u32)task->tgid && !(task->flags & PF_KTHREAD))
        fence_name_writer(&scope->writer);
}
