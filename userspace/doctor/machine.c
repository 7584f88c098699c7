#include <fcntl.h>
#include <libgen.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/array.h"
#include "base/file.h"
#include "base/text.h"
#include "doctor/places.h"
#include "node/container.h"
#include "node/kubelet_config.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define LOCKDOWN "/sys/kernel/security/lockdown"
#define POD_LOGS "/var/log/pods"
/* The agent's own probes may be loaded beside these, in the same cgroup's memory. */
#define TRIAL_INODES 4096
#define TRIAL_SCOPES 63
/* From .../snapshots/N/fs or .../overlay/ID/diff, to a directory that no runtime sweeps. */
#define LAYER_DEPTH 3

#define WALKS "every place is measured by walking, and no fence acts"

static const struct pl_host node_view = { "/proc/1/root", "/proc/1/mountinfo" };
static const struct pl_host own_view = { "/proc/self/root", "/proc/self/mountinfo" };

static void check_kernel(struct pl_checkup *checkup, const struct pl_host *host)
{
    static const struct pl_advice no_btf = { PL_GRADE_WARNING, WALKS,
                                             "use a kernel built with CONFIG_DEBUG_INFO_BTF" };
    static const struct pl_advice locked = { PL_GRADE_WARNING, WALKS,
                                             "boot with lockdown=integrity, or without lockdown" };
    PL_AUTO(pl_freep) char *lockdown = NULL;
    struct utsname system = { 0 };

    uname(&system);
    pl_host_read(host, LOCKDOWN, PL_KIB, &lockdown, NULL);
    bool confidential = lockdown && strstr(lockdown, "[confidentiality]");
    pl_checkup_note(checkup, "kernel", confidential ? &locked : NULL, "Linux %s on %s%s",
                    system.release, system.machine,
                    confidential ? ", locked down so that probes cannot read it" : "");

    bool has_btf = access(KERNEL_BTF, R_OK) == 0;
    pl_checkup_note(checkup, "btf", has_btf ? NULL : &no_btf, KERNEL_BTF " is %s",
                    has_btf ? "present" : "missing");
}

static void check_capabilities(struct pl_checkup *checkup)
{
    static const struct {
        unsigned number;
        const char *name;
        const char *effect;
    } needs[] = {
        { CAP_BPF, "BPF", WALKS },
        { CAP_PERFMON, "PERFMON", WALKS },
        { CAP_SYS_ADMIN, "SYS_ADMIN", "a filesystem that is a module is measured by walking" },
        { CAP_DAC_READ_SEARCH, "DAC_READ_SEARCH", "other users' directories cannot be measured" },
        { CAP_SYS_PTRACE, "SYS_PTRACE",
          "other users' deleted files cannot be traced to a process" },
        { CAP_CHECKPOINT_RESTORE, "CHECKPOINT_RESTORE",
          "walks miss deleted files that only a mapping holds" },
        { CAP_KILL, "KILL", "other users' processes cannot be stopped" },
    };
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    struct pl_advice advice = { PL_GRADE_WARNING, NULL,
                                "run as root; in a pod, add them to its capabilities" };
    struct pl_error missing = { "" };

    syscall(SYS_capget, &header, sets);
    for (size_t i = 0; i < PL_COUNT(needs); i++) {
        if (sets[CAP_TO_INDEX(needs[i].number)].effective & 1U << needs[i].number % 32)
            continue;
        advice.effect = advice.effect ?: needs[i].effect;
        pl_error_set(&missing, 0, "%s CAP_%s", missing.text, needs[i].name);
    }
    if (advice.effect)
        pl_checkup_note(checkup, "permissions", &advice, "this process lacks%s", missing.text);
    else
        pl_checkup_note(checkup, "permissions", NULL,
                        "this process has every capability that is needed");
}

static bool is_mounted(const struct pl_mounts *mounts, const char *type)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (pl_text_equal(mounts->items[i].type, type))
            return true;
    return false;
}

static void check_probes(const struct pl_site *site)
{
    static const struct pl_advice refused = {
        PL_GRADE_WARNING,
        "places on that filesystem are measured by walking, and no fence acts there",
        "see to the warnings above; the agent's --log-level=debug shows the kernel's reason"
    };
    struct pl_meter_health health = pl_meter_health(site->meter);

    for (size_t i = 0; i < PL_FILESYSTEM_COUNT; i++) {
        const char *name = health.probes[i].name, *problem = health.probes[i].problem;
        if (!problem)
            pl_checkup_note(site->checkup, "probes", NULL, "%s: loaded", name);
        else if (is_mounted(&site->mounts, name))
            pl_checkup_note(site->checkup, "probes", &refused, "%s: %s", name, problem);
        else
            pl_checkup_note(site->checkup, "probes", NULL, "%s: not needed, as none is mounted",
                            name);
    }
}

static void check_cgroups(const struct pl_site *site)
{
    static const struct pl_advice none = {
        PL_GRADE_FAILURE, "pods' processes cannot be told apart, so no writer is stopped",
        "mount cgroup v2, or the v1 pids controller, at /sys/fs/cgroup"
    };
    const char *root = pl_host_cgroup_root(&site->mounts);
    if (root)
        pl_checkup_note(site->checkup, "cgroups", NULL, "%s at %s",
                        pl_text_ends_with(root, "/pids") ? "v1" : "v2", root);
    else
        pl_checkup_note(site->checkup, "cgroups", &none, "neither v2 nor v1 pids is mounted");
}

static void check_thresholds(struct pl_checkup *checkup)
{
    static const struct pl_advice unknown = {
        PL_GRADE_WARNING, "headroom is worked out from the kubelet's default eviction thresholds",
        "give the agent --kubelet-config or --eviction-thresholds"
    };
    struct pl_error error = { "no process is named kubelet" };
    struct pl_thresholds thresholds;
    pid_t pid = pl_kubelet_find("/proc");

    if (pid < 0 || pl_kubelet_thresholds_of_process("/proc", pid, &thresholds, &error) < 0)
        pl_checkup_note(checkup, "kubelet", &unknown, "%s", error.text);
    else
        pl_checkup_note(checkup, "kubelet", NULL, "PID %d; eviction thresholds from %s", pid,
                        thresholds.hard[PL_SIGNAL_NODEFS_BYTES].source);
}

static void check_layers(const struct pl_site *site, struct pl_container *container)
{
    static const struct pl_advice not_overlay = {
        PL_GRADE_WARNING, "what containers write outside their volumes is left to the kubelet",
        "use the overlayfs snapshotter or storage driver"
    };
    char *directory = container->upperdir;
    if (!directory) {
        pl_checkup_note(site->checkup, "layers", &not_overlay, "%s is not an overlay",
                        container->rootfs);
        return;
    }
    for (int i = 0; i < LAYER_DEPTH; i++)
        directory = dirname(directory);
    pl_checkup_place(site, "layers", directory);
}

static void check_runtime(const struct pl_site *site)
{
    static const struct pl_advice none = {
        PL_GRADE_WARNING, "if pods do run here, their containers are not found",
        "start a pod and try again; the runtime must be containerd or CRI-O"
    };
    PL_AUTO(pl_container_freep) struct pl_container *sample = NULL;
    int count = 0;

    for (size_t i = 0; i < site->mounts.count; i++) {
        PL_AUTO(pl_container_freep) struct pl_container *container = NULL;
        if (!pl_mount_is_container_root(&site->mounts.items[i]) ||
            pl_container_load(&site->host, &site->mounts.items[i], &container) < 0)
            continue;
        count++;
        if (!sample)
            sample = PL_MOVE(container);
    }
    if (!sample) {
        pl_checkup_note(site->checkup, "runtime", &none, "no pod's container is mounted");
        return;
    }
    pl_checkup_note(site->checkup, "runtime", NULL,
                    "%s; %d containers and sandboxes traced to their pods",
                    pl_text_ends_with(sample->rootfs, "/rootfs") ? "containerd" : "CRI-O", count);
    check_layers(site, sample);
}

static void check_node(const struct pl_site *site)
{
    static const struct pl_advice no_node = {
        PL_GRADE_WARNING,
        "an agent would find no pods here; the temporary directory is tried instead",
        "run it as root on a node, or in an agent's pod; from elsewhere, use --cluster"
    };
    PL_AUTO(pl_freep) char *kubelet_root = NULL;

    check_cgroups(site);
    if (pl_host_kubelet_root(&site->host, &site->mounts, &kubelet_root) < 0) {
        pl_checkup_note(site->checkup, "kubelet", &no_node,
                        "no kubelet's directory can be seen from here");
        pl_checkup_place(site, "directory", getenv("TMPDIR") ?: "/tmp");
        return;
    }
    check_thresholds(site->checkup);
    check_runtime(site);
    pl_checkup_place(site, "emptyDirs", kubelet_root);
    pl_checkup_place(site, "logs", POD_LOGS);
}

static int open_site(struct pl_site *site)
{
    struct pl_meter_options options = pl_meter_defaults();
    options.max_inodes = TRIAL_INODES;
    options.max_tenant_inodes = TRIAL_INODES;
    options.max_scopes = TRIAL_SCOPES;
    return pl_mounts_read(site->host.mountinfo, &site->mounts)
               ?: pl_meter_new(&options, &site->meter);
}

void pl_checkup_machine(struct pl_checkup *checkup, const char *directory)
{
    static const struct pl_advice broken = { PL_GRADE_FAILURE, "nothing can be measured",
                                             "see that /proc is mounted, and memory is free" };
    PL_AUTO(pl_closep)
    int node_fd = directory ? -EBADF : pl_file_open(AT_FDCWD, node_view.root, O_PATH, 0);
    struct pl_site site = { .checkup = checkup, .host = node_fd >= 0 ? node_view : own_view };

    check_kernel(checkup, &site.host);
    check_capabilities(checkup);
    int r = open_site(&site);
    if (r < 0) {
        pl_checkup_note(checkup, "probes", &broken, "cannot start the meter: %s", strerror(-r));
    } else {
        check_probes(&site);
        if (directory)
            pl_checkup_place(&site, "directory", directory);
        else
            check_node(&site);
    }
    pl_meter_free(site.meter);
    pl_mounts_done(&site.mounts);
}
