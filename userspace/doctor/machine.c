#include <fcntl.h>
#include <libgen.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "doctor/gaps.h"
#include "doctor/places.h"
#include "inspect/local.h"
#include "meter/diagnosis.h"
#include "node/capabilities.h"
#include "node/container.h"
#include "node/host_process.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define LOCKDOWN "/sys/kernel/security/lockdown"
#define POD_LOGS "/var/log/pods"
/* The agent's own probes may be loaded beside these, in the same cgroup's memory. */
#define TRIAL_INODES 4096
#define TRIAL_SCOPES 63
/* From .../snapshots/N/fs or .../overlay/ID/diff, to a directory that no runtime sweeps. */
#define LAYER_DEPTH 3
#define AGENT_TIMEOUT_NS (30 * PL_SECOND)

#define WALKS "every scope is measured by walking, and no fence acts"

static const struct pl_host own_view = { "/proc/self/root", "/proc/self/mountinfo" };

static void check_kernel(const struct pl_site *site)
{
    static const struct pl_advice old = { PL_GRADE_WARNING, WALKS, "use a newer kernel" };
    static const struct pl_advice locked = { PL_GRADE_WARNING, WALKS,
                                             "boot with lockdown=integrity, or without lockdown" };
    PL_AUTO(pl_freep) char *lockdown = NULL;
    struct utsname system = { 0 };

    uname(&system);
    pl_host_read(&site->host, LOCKDOWN, PL_KIB, &lockdown, NULL);
    const char *needed =
        pl_meter_has_probes(site->meter) ? NULL : pl_kernel_needed(system.release, system.machine);
    if (needed)
        pl_checkup_note(site->checkup, "kernel", &old,
                        "Linux %s on %s, and probes need %s or later", system.release,
                        system.machine, needed);
    else if (lockdown && strstr(lockdown, "[confidentiality]"))
        pl_checkup_note(site->checkup, "kernel", &locked,
                        "Linux %s on %s, locked down so that probes cannot read it", system.release,
                        system.machine);
    else
        pl_checkup_note(site->checkup, "kernel", NULL, "Linux %s on %s", system.release,
                        system.machine);
}

static void check_btf(struct pl_checkup *checkup)
{
    static const struct pl_advice no_btf = { PL_GRADE_WARNING, WALKS,
                                             "use a kernel built with CONFIG_DEBUG_INFO_BTF" };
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
    struct pl_advice advice = { PL_GRADE_WARNING, NULL,
                                "run as root; in a pod, add them to its capabilities" };
    struct pl_error missing = { "" };

    for (size_t i = 0; i < PL_COUNT(needs); i++) {
        if (pl_capability_is_held(needs[i].number))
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
    const struct pl_advice refused = {
        PL_GRADE_WARNING,
        "scopes on that filesystem are measured by walking, and no fence acts there",
        site->checkup->counts[PL_GRADE_WARNING] > 0
            ? "see to the warnings above"
            : "the agent's --log-level=debug shows the kernel's reason"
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

/* It is no fault until a pod asks for it, and then the agent reports a gap. */
static void check_refusal(const struct pl_site *site)
{
    const char *why = pl_meter_why_no_refusal(site->meter);
    if (why)
        pl_checkup_note(site->checkup, "refusal", NULL,
                        "not available, so --on-limit refuse evicts: %s", why);
    else
        pl_checkup_note(site->checkup, "refusal", NULL, "a trial write was refused");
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

/* Only the agent knows its pods, and what the kubelet has told it. */
static void check_agent(struct pl_checkup *checkup)
{
    static const struct pl_advice unready = { PL_GRADE_FAILURE, "limits are left to the kubelet",
                                              "read the agent's log" };
    PL_AUTO(pl_json_freep) pl_json *usage = NULL;
    struct pl_error error;

    if (pl_local_check(&error) < 0)
        pl_checkup_note(checkup, "agent", NULL, "not asked: %s", error.text);
    else if (pl_local_get("/v1/usage", AGENT_TIMEOUT_NS, &usage, &error) < 0)
        pl_checkup_note(checkup, "agent", &unready, "%s", error.text);
    else if (pl_json_string(usage, "node.notReady"))
        pl_checkup_note(checkup, "agent", &unready, "%s", pl_json_string(usage, "node.notReady"));
    else if (pl_checkup_gaps(checkup, pl_json_at(usage, "node")) == 0)
        pl_checkup_note(checkup, "gaps", NULL, "the agent reports none");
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
        "start a pod, and try again in the agent's pod; the runtime must be containerd or CRI-O"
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
    pl_checkup_note(site->checkup, "kubelet", NULL, "its root is %s", kubelet_root);
    check_runtime(site);
    pl_checkup_place(site, "emptyDirs", kubelet_root);
    pl_checkup_place(site, "logs", POD_LOGS);
    check_agent(site->checkup);
}

static int open_site(struct pl_site *site)
{
    struct pl_meter_options options = pl_meter_defaults();
    options.max_inodes = TRIAL_INODES;
    options.max_tenant_inodes = TRIAL_INODES;
    options.max_scopes = TRIAL_SCOPES;
    options.with_hooks = true;
    return pl_mounts_read(site->host.mountinfo, &site->mounts)
               ?: pl_meter_new(&options, &site->meter);
}

void pl_checkup_machine(struct pl_checkup *checkup, const char *directory)
{
    static const struct pl_advice broken = { PL_GRADE_FAILURE, "nothing can be measured",
                                             "see that /proc is mounted, and memory is free" };
    char root[32], mountinfo[32];
    pid_t pid = pl_host_process();

    snprintf(root, sizeof(root), "/proc/%d/root", pid);
    snprintf(mountinfo, sizeof(mountinfo), "/proc/%d/mountinfo", pid);
    PL_AUTO(pl_closep) int node_fd = directory ? -EBADF : pl_file_open(AT_FDCWD, root, O_PATH, 0);
    struct pl_site site = { .checkup = checkup,
                            .host = node_fd >= 0 ? (struct pl_host){ root, mountinfo } : own_view };

    int r = open_site(&site);
    if (r < 0) {
        pl_checkup_note(checkup, "probes", &broken, "cannot start the meter: %s", strerror(-r));
    } else {
        check_kernel(&site);
        check_btf(checkup);
        check_capabilities(checkup);
        check_probes(&site);
        check_refusal(&site);
        if (directory)
            pl_checkup_place(&site, "directory", directory);
        else
            check_node(&site);
    }
    pl_meter_free(site.meter);
    pl_mounts_done(&site.mounts);
}
