#include "node/csi_mounts.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "base/json.h"
#include "base/number.h"
#include "base/text.h"

#define PLUGIN "/plugins/kubernetes.io/csi"
#define DEVICES PLUGIN "/volumeDevices/"
#define MAX_DATA_BYTES (64 * PL_KIB)

/* Mount points below the kubelet's root. */
static const struct layout {
    const char *pattern;
    bool published;
    const char *before_block_name; /* NULL for a filesystem, whose file lies beside the mount */
} layouts[] = {
    { "/pods/*/volumes/kubernetes.io~csi/*/mount", true, NULL },
    { DEVICES "publish/*/*", true, DEVICES "publish/" },
    { DEVICES "staging/*", false, DEVICES "staging/" },
    { DEVICES "staging/*/*", false, DEVICES "staging/" },
    { DEVICES "*/dev/*", true, DEVICES },
    { PLUGIN "/*/*/globalmount", false, NULL },
};

static const struct layout *layout_of(const char *point)
{
    if (!point || !strstr(point, "csi/"))
        return NULL;
    for (size_t i = 0; i < PL_COUNT(layouts); i++)
        if (fnmatch(layouts[i].pattern, point, FNM_PATHNAME) == 0)
            return &layouts[i];
    return NULL;
}

static char *data_path_of(const struct layout *layout, const char *point, const char *host_root,
                          const char *kubelet_root)
{
    if (!layout->before_block_name)
        return pl_text_format("%s%s%.*s/vol_data.json", host_root, kubelet_root,
                              (int)(strrchr(point, '/') - point), point);
    const char *name = point + strlen(layout->before_block_name);
    return pl_text_format("%s%s" DEVICES "%.*s/data/vol_data.json", host_root, kubelet_root,
                          (int)strcspn(name, "/"), name);
}

static int name_mount(struct pl_csi_mount *mount, const char *driver, const char *handle,
                      const char *persistent_volume)
{
    /* The driver goes last, as it marks the mount as known. */
    return pl_text_assign(&mount->handle, handle)
               ?: pl_text_assign(&mount->persistent_volume, persistent_volume)
               ?: pl_text_assign(&mount->driver, driver);
}

/* The kubelet writes the file in place, so an empty or partial one is no error. */
static int read_identity(struct pl_csi_mount *mount)
{
    PL_AUTO(pl_freep) char *text = NULL;
    PL_AUTO(pl_json_freep) pl_json *data = NULL;
    size_t size = 0;

    int r = pl_file_read(AT_FDCWD, mount->data_path, MAX_DATA_BYTES, &text, &size)
                ?: pl_json_parse(text, size, &data, NULL);
    const char *driver = pl_json_string_or(data, "driverName", "");
    const char *handle = pl_json_string_or(data, "volumeHandle", "");
    if (!*driver || !*handle)
        return r == -ENOMEM ? r : 0;
    mount->is_inline = pl_json_string_is(data, "volumeLifecycleMode", "Ephemeral");
    return name_mount(mount, driver, handle, pl_json_string(data, "specVolID"));
}

static int recall_identity(struct pl_csi_mount *mount, const struct pl_csi_mounts *before)
{
    for (size_t i = 0; !mount->driver && i < before->count; i++) {
        const struct pl_csi_mount *old = &before->items[i];
        if (strcmp(old->data_path, mount->data_path) == 0) {
            mount->is_inline = old->is_inline;
            return name_mount(mount, old->driver, old->handle, old->persistent_volume);
        }
    }
    return 0;
}

int pl_csi_mounts_update(struct pl_csi_mounts *csi, const struct pl_mounts *mounts,
                         const char *host_root, const char *kubelet_root)
{
    PL_AUTO(pl_csi_mounts_done) struct pl_csi_mounts fresh = { 0 };

    for (size_t i = 0; i < mounts->count; i++) {
        const char *point = pl_path_below(mounts->items[i].point, kubelet_root);
        const struct layout *layout = layout_of(point);
        if (!layout)
            continue;
        struct pl_csi_mount *mount = PL_APPEND(fresh.items, fresh.count);
        if (!mount || !(mount->data_path = data_path_of(layout, point, host_root, kubelet_root)))
            return -ENOMEM;
        mount->published = layout->published;
        int r = read_identity(mount) ?: recall_identity(mount, csi);
        if (r < 0)
            return r;
    }
    pl_csi_mounts_done(csi);
    *csi = fresh;
    fresh.items = NULL;
    fresh.count = 0;
    return 0;
}

int pl_csi_mounts_retry(struct pl_csi_mounts *csi)
{
    int learnt = 0;

    for (size_t i = 0; i < csi->count; i++)
        if (!csi->items[i].driver && read_identity(&csi->items[i]) == 0 && csi->items[i].driver)
            learnt++;
    return learnt;
}

void pl_csi_mounts_done(struct pl_csi_mounts *csi)
{
    for (size_t i = 0; i < csi->count; i++) {
        free(csi->items[i].data_path);
        free(csi->items[i].driver);
        free(csi->items[i].handle);
        free(csi->items[i].persistent_volume);
    }
    free(csi->items);
    *csi = (struct pl_csi_mounts){ 0 };
}
