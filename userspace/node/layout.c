#include "node/layout.h"

#include <sys/stat.h>

#include "base/array.h"
#include "base/text.h"
#include "node/cgroup.h"

#define NEEDS "the agent needs hostPID, CAP_SYS_PTRACE and no AppArmor profile"

static int find_kubelet_device(struct pl_layout *layout)
{
    PL_AUTO(pl_freep) char *pods = pl_text_format("%s/pods", layout->kubelet_root);
    PL_AUTO(pl_freep) char *path = NULL;
    struct stat status;

    int r = pods ? pl_host_path(&layout->host, pods, &path) : -ENOMEM;
    if (r < 0)
        return r;
    if (stat(path, &status) < 0)
        return -errno;
    layout->kubelet_device = status.st_dev;
    return 0;
}

int pl_layout_survey(struct pl_layout *layout, struct pl_error *error)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    PL_AUTO(pl_freep) char *root = NULL;

    int r = pl_host_path(&layout->host, "/", &root);
    r = r ?: pl_mounts_read(layout->host.mountinfo, &mounts);
    if (r < 0)
        return pl_fail(error, r, "cannot read the node's filesystem at %s: %m; " NEEDS,
                       layout->host.root);
    layout->cgroup_root = pl_host_cgroup_root(&mounts);

    if (!layout->kubelet_root &&
        (r = pl_host_kubelet_root(&layout->host, &mounts, &layout->kubelet_root)) < 0)
        return pl_fail(error, r, "no kubelet root below %s: %m; set hostPID, or --kubelet-root",
                       layout->host.root);
    r = find_kubelet_device(layout);
    if (r < 0)
        return pl_fail(error, r, "cannot read %s/pods on the node: %m; check --kubelet-root",
                       layout->kubelet_root);
    return 0;
}

char *pl_layout_volume(const struct pl_layout *layout, const struct pl_pod *pod,
                       const struct pl_pod_volume *volume)
{
    return pl_text_format(
        "%s/pods/%s/volumes/kubernetes.io~%s/%s", layout->kubelet_root, pod->node_uid,
        volume->kind == PL_POD_VOLUME_CONFIG_MAP ? "configmap" : "empty-dir", volume->name);
}

char *pl_layout_hosts_file(const struct pl_layout *layout, const struct pl_pod *pod)
{
    return pl_text_format("%s/pods/%s/etc-hosts", layout->kubelet_root, pod->node_uid);
}

char *pl_layout_logs(const struct pl_layout *layout, const struct pl_pod *pod,
                     const char *container)
{
    return pl_text_format("%s/%s_%s_%s/%s", layout->pod_logs_root, pod->namespace, pod->name,
                          pod->node_uid, container);
}

int pl_layout_cgroup(const struct pl_layout *layout, const char *cgroup, char **ret)
{
    if (!layout->cgroup_root || !cgroup)
        return -ENOENT;
    PL_AUTO(pl_freep) char *path = pl_text_format("%s%s", layout->cgroup_root, cgroup);
    return path ? pl_host_path(&layout->host, path, ret) : -ENOMEM;
}

int pl_layout_cgroup_of_processes(const struct pl_layout *layout,
                                  const struct pl_container *container, char **ret)
{
    const char *cgroups[] = { container->cgroup, container->sandbox_cgroup, container->pod_cgroup };

    for (size_t i = 0; i < (container->runs_in_sandbox ? PL_COUNT(cgroups) : 1); i++) {
        PL_AUTO(pl_freep) char *path = NULL;
        int r = pl_layout_cgroup(layout, cgroups[i], &path) ?: pl_cgroup_count(path);
        if (r < 0 && r != -ENOENT)
            return r;
        if (r > 0) {
            *ret = PL_MOVE(path);
            return 0;
        }
    }
    return -ENOENT;
}
