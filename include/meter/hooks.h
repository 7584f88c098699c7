/* The programs that can make a call fail. The probes work without them. */
#pragma once

#include <bpf/libbpf.h>
#include <stdbool.h>

#include "base/error.h"
#include "meter/abi.h"

#define PL_HOOKS_MAX 12

/* Those of one filesystem. */
struct pl_hooks {
    int program_fds[PL_HOOKS_MAX];
    int link_fds[PL_HOOKS_MAX];
    size_t program_count;
    size_t link_count;
    struct pl_error problem; /* empty if they work */
};

bool pl_program_is_hook(const struct bpf_program *program);

/* Loads them from the same ELF file as `probes`, with its maps, and sees a write refused. They are
 * detached again when this returns. */
void pl_hooks_load(struct pl_hooks *hooks, struct bpf_object *probes, const void *elf,
                   size_t elf_size, struct pl_shared *node);
void pl_hooks_done(struct pl_hooks *hooks);

/* Every read and write on the node pays a little for them, so they wait for the first fence. */
void pl_hooks_attach(struct pl_hooks *hooks);
void pl_hooks_detach(struct pl_hooks *hooks);
