#include "node/container.h"

#include <dirent.h>
#include <string.h>

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"
#include "kube/pod.h"
#include "node/cgroup.h"

/* The kernel lets a process have 6 MiB of environment, and JSON can spell a byte with six. */
#define MAX_CONFIG_SIZE (40 * PL_MIB)

/* containerd: STATE/io.containerd.runtime.v2.task/k8s.io/ID/{rootfs,config.json,init.pid} */
#define CONTAINERD_TASKS "/io.containerd.runtime.v2.task/k8s.io/"
/* CRI-O: ROOT/overlay/LAYER/merged, and CRIO_BUNDLES/ID/userdata/{config.json,pidfile} */
#define CRIO_LAYERS "/overlay/"
#define CRIO_BUNDLES "/run/containers/storage/overlay-containers"

/* NAME, which ends at a slash, if the path is ...`parent`NAME`leaf`. */
static const char *name_between(const char *path, const char *parent, const char *leaf)
{
    if (!pl_text_ends_with(path, leaf))
        return NULL;
    const char *slash = memrchr(path, '/', strlen(path) - strlen(leaf));
    if (!slash || (size_t)(slash + 1 - path) < strlen(parent))
        return NULL;
    return pl_text_after(slash + 1 - strlen(parent), parent);
}

static const char *containerd_id(const struct pl_mount *mount)
{
    return name_between(mount->point, CONTAINERD_TASKS, "/rootfs");
}

static const char *crio_layer(const struct pl_mount *mount)
{
    return name_between(mount->point, CRIO_LAYERS, "/merged");
}

bool pl_mount_is_container_root(const struct pl_mount *mount)
{
    return containerd_id(mount) || crio_layer(mount);
}

static const char *annotation(const pl_json *config, const char *containerd_key,
                              const char *crio_key)
{
    /* CRI-O copies a pod's own annotations here, so containerd's keys mean nothing under it. */
    const pl_json *annotations = pl_json_at(config, "annotations");
    bool crio = pl_json_member(annotations, "io.kubernetes.cri-o.ContainerType") &&
                !pl_text_equal(pl_json_string(config, "root.path"), "rootfs");
    return pl_json_string(pl_json_member(annotations, crio ? crio_key : containerd_key), "");
}

/* It is named like the container's, with the sandbox's ID. */
static int decode_sandbox_cgroup(struct pl_container *container, const pl_json *config)
{
    const char *sandbox =
        annotation(config, "io.kubernetes.cri.sandbox-id", "io.kubernetes.cri-o.SandboxID");
    const char *id = strstr(strrchr(container->cgroup, '/'), container->id);

    if (!pl_name_is_plain(sandbox))
        return 0;
    container->sandbox_cgroup =
        pl_text_format("%.*s%s%s", (int)(id - container->cgroup), container->cgroup, sandbox,
                       id + strlen(container->id));
    return container->sandbox_cgroup ? 0 : -ENOMEM;
}

static int decode_cgroups(struct pl_container *container, const pl_json *config)
{
    int r =
        pl_cgroup_expand(pl_json_string_or(config, "linux.cgroupsPath", ""), &container->cgroup);
    if (r < 0)
        return r;
    /* We kill what is in this cgroup, so it must be the container's own. */
    const char *leaf = strrchr(container->cgroup, '/');
    if (!strstr(leaf, container->id))
        return -EINVAL;

    PL_AUTO(pl_freep) char *parent = strndup(container->cgroup, (size_t)(leaf - container->cgroup));
    r = parent ? pl_cgroup_pod_uid(parent, &container->pod_uid) : -ENOMEM;
    if (r == 0)
        container->pod_cgroup = PL_MOVE(parent);
    if (r != -ENOENT)
        return r;

    const char *uid = annotation(config, "io.kubernetes.cri.sandbox-uid", "io.kubernetes.pod.uid");
    return pl_name_is_plain(uid) ? pl_text_assign(&container->pod_uid, uid) : -EINVAL;
}

static int decode_name(struct pl_container *container, const pl_json *config)
{
    const char *type =
        annotation(config, "io.kubernetes.cri.container-type", "io.kubernetes.cri-o.ContainerType");
    const char *name =
        annotation(config, "io.kubernetes.cri.container-name", "io.kubernetes.container.name");

    if (pl_text_equal(type, "sandbox"))
        return 0;
    if (!pl_text_equal(type, "container") || !pl_name_is_plain(name))
        return -EINVAL;
    return pl_text_assign(&container->name, name);
}

/* containerd keeps these on disk, and lets a pod write to them. CRI-O keeps them in memory. */
static bool is_sandbox_file(const pl_json *mount, const char *source)
{
    return strstr(source, "/io.containerd.grpc.v1.cri/sandboxes/") &&
           (pl_json_string_is(mount, "destination", "/etc/hostname") ||
            pl_json_string_is(mount, "destination", "/etc/resolv.conf"));
}

static int decode_mounts(struct pl_container *container, const pl_json *config)
{
    PL_AUTO(pl_freep)
    char *logs = pl_text_format("/pods/%s/containers/%s/", container->pod_uid, container->name);
    PL_AUTO(pl_freep) char *volumes = pl_text_format("/containers/%s/volumes/", container->id);
    int r = logs && volumes ? 0 : -ENOMEM;

    for (const pl_json *mount = pl_json_first(pl_json_at(config, "mounts")); r == 0 && mount;
         mount = mount->next) {
        const char *source = pl_json_string_or(mount, "source", "");
        if (strstr(source, logs)) {
            r = pl_text_assign(&container->termination_log, source);
        } else if (is_sandbox_file(mount, source) && !container->sandbox_files) {
            container->sandbox_files = strndup(source, (size_t)(strrchr(source, '/') - source));
            r = container->sandbox_files ? 0 : -ENOMEM;
        } else if (strstr(source, volumes)) {
            char **slot = PL_APPEND(container->image_volumes, container->image_volume_count);
            r = slot ? pl_text_assign(slot, source) : -ENOMEM;
        }
    }
    return r;
}

int pl_container_from_config(const char *id, const pl_json *config, struct pl_container **ret)
{
    PL_AUTO(pl_container_freep) struct pl_container *container = calloc(1, sizeof(*container));
    if (!container)
        return -ENOMEM;

    int r = pl_text_assign(&container->id, id);
    r = r ?: decode_name(container, config);
    r = r ?: decode_cgroups(container, config);
    if (r == 0 && container->name)
        r = decode_sandbox_cgroup(container, config) ?: decode_mounts(container, config);
    if (r < 0)
        return r;
    *ret = PL_MOVE(container);
    return 0;
}

/* With a `root`, -ENOENT unless that ends the path of the bundle's root. */
static int load_bundle(const struct pl_host *host, const char *bundle, const char *id,
                       const char *pid_file, const char *root, struct pl_container **ret)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/config.json", bundle);
    PL_AUTO(pl_freep) char *text = NULL;
    PL_AUTO(pl_json_freep) pl_json *config = NULL;
    size_t size;

    int r = path ? pl_host_read(host, path, MAX_CONFIG_SIZE, &text, &size) : -ENOMEM;
    if (r == 0 && root && !strstr(text, root))
        return -ENOENT; /* spares parsing every bundle on the node */
    r = r ?: pl_json_parse(text, size, &config, NULL);
    if (r < 0)
        return r == -EBADMSG ? -ENOENT : r;
    if (root && !pl_text_ends_with(pl_json_string_or(config, "root.path", ""), root))
        return -ENOENT;

    PL_AUTO(pl_freep) char *pid_path = pl_text_format("%s/%s", bundle, pid_file);
    r = pid_path ? pl_container_from_config(id, config, ret) : -ENOMEM;
    if (r == 0)
        (*ret)->pid_file = PL_MOVE(pid_path);
    return r;
}

static int load_containerd(const struct pl_host *host, const struct pl_mount *mount,
                           struct pl_container **ret)
{
    PL_AUTO(pl_freep)
    char *bundle = strndup(mount->point, strlen(mount->point) - strlen("/rootfs"));
    if (!bundle)
        return -ENOMEM;
    return load_bundle(host, bundle, strrchr(bundle, '/') + 1, "init.pid", NULL, ret);
}

/* A layer's name says nothing of its container, so each bundle is asked. */
static int load_crio(const struct pl_host *host, const char *layer, struct pl_container **ret)
{
    PL_AUTO(pl_freep) char *directory = NULL;
    int r = pl_host_path(host, CRIO_BUNDLES, &directory);
    if (r < 0)
        return r;
    DIR *bundles = opendir(directory);
    if (!bundles)
        return -errno;

    r = -ENOENT;
    for (struct dirent *entry; (r == -ENOENT || r == -ENOTDIR) && (entry = readdir(bundles));) {
        PL_AUTO(pl_freep) char *bundle = pl_text_format(CRIO_BUNDLES "/%s/userdata", entry->d_name);
        r = bundle ? load_bundle(host, bundle, entry->d_name, "pidfile", layer, ret) : -ENOMEM;
    }
    closedir(bundles);
    return r == -ENOTDIR ? -ENOENT : r;
}

/* Overlayfs shows a path as it was given, where a backslash protects the next character. */
static void drop_backslashes(char *path)
{
    char *out = path;
    do
        path += *path == '\\';
    while ((*out++ = *path++));
}

/* When the options of a deep image would pass a page, CRI-O mounts it from inside ROOT/overlay and
 * names its directories from there. */
static int overlay_directory(const struct pl_mount *mount, const char *option, char **ret)
{
    PL_AUTO(pl_freep) char *path = NULL;
    const char *layer = crio_layer(mount);

    int r = pl_mount_option(mount, option, &path);
    if (r < 0)
        return r;
    drop_backslashes(path);
    if (*path != '/' && !layer)
        return -ENOENT;
    *ret = pl_text_format("%.*s%s", *path == '/' ? 0 : (int)(layer - mount->point), mount->point,
                          path);
    return *ret ? 0 : -ENOMEM;
}

static int decode_overlay(struct pl_container *container, const struct pl_mount *mount)
{
    container->rootfs_device = mount->device;
    int r = pl_text_assign(&container->rootfs, mount->point);
    if (r < 0 || !pl_text_equal(mount->type, "overlay"))
        return r;
    r = overlay_directory(mount, "upperdir", &container->upperdir);
    r = r ?: overlay_directory(mount, "workdir", &container->workdir);
    return r == -ENOENT ? 0 : r;
}

int pl_container_load(const struct pl_host *host, const struct pl_mount *mount,
                      struct pl_container **ret)
{
    PL_AUTO(pl_container_freep) struct pl_container *container = NULL;
    int r = -EINVAL;

    if (containerd_id(mount))
        r = load_containerd(host, mount, &container);
    else if (crio_layer(mount))
        r = load_crio(host, crio_layer(mount) - strlen(CRIO_LAYERS), &container);
    if (container)
        r = decode_overlay(container, mount);
    if (r < 0)
        return r;
    *ret = PL_MOVE(container);
    return 0;
}

void pl_container_free(struct pl_container *container)
{
    if (!container)
        return;
    for (size_t i = 0; i < container->image_volume_count; i++)
        free(container->image_volumes[i]);
    free(container->image_volumes);
    free(container->id);
    free(container->pod_uid);
    free(container->name);
    free(container->cgroup);
    free(container->pod_cgroup);
    free(container->pid_file);
    free(container->sandbox_cgroup);
    free(container->rootfs);
    free(container->upperdir);
    free(container->workdir);
    free(container->termination_log);
    free(container->sandbox_files);
    free(container);
}
