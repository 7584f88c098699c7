/* The system call that the current task is in, from the registers that it saved on entry. */
#pragma once

#include "kernel.h"

enum syscall_number {
#if defined(__TARGET_ARCH_x86)
    SYSCALL_WRITE = 1,
    SYSCALL_PWRITE = 18,
    SYSCALL_WRITEV = 20,
    SYSCALL_SENDFILE = 40,
    SYSCALL_FTRUNCATE = 77,
    SYSCALL_RMDIR = 84,
    SYSCALL_UNLINK = 87,
    SYSCALL_UNLINKAT = 263,
    SYSCALL_FALLOCATE = 285,
    SYSCALL_PWRITEV = 296,
    SYSCALL_PWRITEV2 = 328,
#elif defined(__TARGET_ARCH_arm64)
    SYSCALL_UNLINKAT = 35,
    SYSCALL_RMDIR = SYSCALL_UNLINKAT,
    SYSCALL_UNLINK = SYSCALL_UNLINKAT,
    SYSCALL_FTRUNCATE = 46,
    SYSCALL_FALLOCATE = 47,
    SYSCALL_WRITE = 64,
    SYSCALL_WRITEV = 66,
    SYSCALL_PWRITE = 68,
    SYSCALL_PWRITEV = 70,
    SYSCALL_SENDFILE = 71,
    SYSCALL_PWRITEV2 = 287,
#endif
    SYSCALL_NONE = -1,
};

/* NULL before 5.15, which brought the helper. */
static __always_inline struct pt_regs *syscall_registers(void)
{
    if (!bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
        return NULL;
    return (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

/* `index` must be a constant. */
static __always_inline __u64 syscall_argument(struct pt_regs *registers, int index)
{
#if defined(__TARGET_ARCH_x86)
    switch (index) {
    case 0:
        return registers->di;
    case 1:
        return registers->si;
    case 2:
        return registers->dx;
    case 3:
        return registers->r10;
    case 4:
        return registers->r8;
    default:
        return registers->r9;
    }
#elif defined(__TARGET_ARCH_arm64)
    return index == 0 ? registers->orig_x0 : registers->regs[index];
#endif
}

/* io_uring works on the way out of any call, and in threads that have a copy of some call's
 * registers. Either has a result where a running call has none yet. */
static __always_inline enum syscall_number syscall_number(struct pt_regs *registers, bool direct)
{
#if defined(__TARGET_ARCH_x86)
    return (long)FIELD(direct, registers, ax) == -ENOSYS
               ? (enum syscall_number)FIELD(direct, registers, orig_ax)
               : SYSCALL_NONE;
#elif defined(__TARGET_ARCH_arm64)
    return FIELD(direct, registers, regs[0]) == FIELD(direct, registers, orig_x0)
               ? FIELD(direct, registers, syscallno)
               : SYSCALL_NONE;
#endif
}

/* Tells one call of a task from most others. */
static __always_inline __u64 syscall_digest(struct pt_regs *registers, bool direct)
{
#if defined(__TARGET_ARCH_x86)
    __u64 first = FIELD(direct, registers, di), second = FIELD(direct, registers, si);
#elif defined(__TARGET_ARCH_arm64)
    __u64 first = FIELD(direct, registers, orig_x0), second = FIELD(direct, registers, regs[1]);
#endif
    return ((__u64)syscall_number(registers, direct) * 1000003 + first) * 1000003 + second;
}
