#include "meter/hooks.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"

PL_DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)
PL_DEFINE_CLEANUP(struct btf *, btf__free)

bool pl_program_is_hook(const struct bpf_program *program)
{
    return pl_text_after(bpf_program__name(program), "hook_");
}

/* Those that only take notes follow functions that a kernel may lack, such as io_uring's. */
static int choose_programs(struct bpf_object *object, const char *left_out)
{
    PL_AUTO(btf__freep) struct btf *types = btf__load_vmlinux_btf();
    if (!types)
        return -errno;

    int r = 0;
    struct bpf_program *program;
    bpf_object__for_each_program (program, object) {
        const char *followed = pl_text_after(bpf_program__section_name(program), "fentry/");
        bool is_absent = followed && (pl_text_equal(followed, left_out) ||
                                      btf__find_by_name_kind(types, followed, BTF_KIND_FUNC) < 0);
        r = r ?: bpf_program__set_autoload(program, pl_program_is_hook(program) && !is_absent);
    }
    return r;
}

/* Only the descriptors are kept: the object is as large as the probes'. */
static int keep_programs(struct pl_hooks *hooks, const struct bpf_object *object)
{
    struct bpf_program *program;
    bpf_object__for_each_program (program, object) {
        if (!bpf_program__autoload(program))
            continue;
        if (hooks->program_count == PL_HOOKS_MAX)
            return -E2BIG;
        int fd = fcntl(bpf_program__fd(program), F_DUPFD_CLOEXEC, 0);
        if (fd < 0)
            return -errno;
        hooks->program_fds[hooks->program_count++] = fd;
    }
    return 0;
}

static int load(struct pl_hooks *hooks, struct bpf_object *probes, const void *elf, size_t elf_size,
                const char *left_out)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = bpf_object__name(probes));
    PL_AUTO(bpf_object__closep)
    struct bpf_object *object = bpf_object__open_mem(elf, elf_size, &options);
    if (!object)
        return -errno;

    int r = choose_programs(object, left_out);
    struct bpf_map *map;
    bpf_object__for_each_map(map, object) r =
        r ?: bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(probes, bpf_map__name(map)));
    return r ?: bpf_object__load(object) ?: keep_programs(hooks, object);
}

/* An attachment that succeeds proves nothing: the kernel may never call the function. */
static int try_a_write(struct pl_shared *node)
{
    static const char bytes[] = "refuse this";
    struct stat status;
    PL_AUTO(pl_closep) int fd = memfd_create("trial", MFD_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;

    PL_ONCE(node->trial_last_byte) = (uintptr_t)&bytes[sizeof(bytes) - 1];
    PL_ONCE(node->trial_inode) = status.st_ino;
    int r = write(fd, bytes, sizeof(bytes)) < 0 ? -errno : 0;
    PL_ONCE(node->trial_inode) = 0;
    return r;
}

void pl_hooks_load(struct pl_hooks *hooks, struct bpf_object *probes, const void *elf,
                   size_t elf_size, struct pl_shared *node)
{
    *hooks = (struct pl_hooks){ 0 };
    int r = load(hooks, probes, elf, elf_size, NULL);
    /* It is static, so a compiler may have renamed it. */
    if (r == -ENOENT)
        r = load(hooks, probes, elf, elf_size, "aio_write");
    if (r < 0) {
        pl_error_set(&hooks->problem, r, "the kernel does not load fmod_ret programs: %m");
        return;
    }
    pl_hooks_attach(hooks);
    if (!*hooks->problem.text && try_a_write(node) != -EDQUOT)
        pl_error_set(&hooks->problem, 0,
                     "the hook is attached, but a trial write was not refused (it needs Linux 5.15 "
                     "and CONFIG_SECURITY)");
    pl_hooks_detach(hooks);
}

void pl_hooks_attach(struct pl_hooks *hooks)
{
    while (!*hooks->problem.text && hooks->link_count < hooks->program_count) {
        int fd = bpf_raw_tracepoint_open(NULL, hooks->program_fds[hooks->link_count]);
        if (fd >= 0) {
            hooks->link_fds[hooks->link_count++] = fd;
            continue;
        }
        pl_error_set(&hooks->problem, fd, "the kernel does not attach fmod_ret programs: %m");
        pl_hooks_detach(hooks);
    }
}

void pl_hooks_detach(struct pl_hooks *hooks)
{
    while (hooks->link_count > 0)
        close(hooks->link_fds[--hooks->link_count]);
}

void pl_hooks_done(struct pl_hooks *hooks)
{
    pl_hooks_detach(hooks);
    while (hooks->program_count > 0)
        close(hooks->program_fds[--hooks->program_count]);
}
