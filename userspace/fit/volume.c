#include "fit/volume.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

static char *plain_handle(const char *id, const pl_json *labels)
{
    (void)labels;
    return strdup(id);
}

/* "aws://us-east-1a/vol-1" is "vol-1". */
static char *ebs_handle(const char *id, const pl_json *labels)
{
    (void)labels;
    const char *location = pl_text_after(id, "aws://");
    if (!location)
        return strdup(id);
    const char *path = location + strcspn(location, "/");
    path += strspn(path, "/");
    return strndup(path, strcspn(path, "/"));
}

/* Several zones, as in "us-central1-a__us-central1-b", make a regional disk. */
static char *gce_handle(const char *id, const pl_json *labels)
{
    const char *zones =
        pl_json_string_or(pl_json_member(labels, "failure-domain.beta.kubernetes.io/zone"), "", "");
    if (!*zones)
        zones = pl_json_string_or(pl_json_member(labels, "topology.kubernetes.io/zone"), "", "");

    const char *separator = strstr(zones, "__");
    if (!separator)
        return pl_text_format("projects/UNSPECIFIED/zones/%s/disks/%s",
                              *zones ? zones : "UNSPECIFIED", id);
    const char *region_end = memrchr(zones, '-', (size_t)(separator - zones)) ?: separator;
    return pl_text_format("projects/UNSPECIFIED/regions/%.*s/disks/%s", (int)(region_end - zones),
                          zones, id);
}

/* vSphere and Azure File are migrated too, but the scheduler does not count them. */
static const struct plugin {
    const char *name;
    const char *driver;
    const char *id_path;
    char *(*handle)(const char *id, const pl_json *labels);
} plugins[] = {
    { "kubernetes.io/aws-ebs", "ebs.csi.aws.com", "awsElasticBlockStore.volumeID", ebs_handle },
    { "kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "gcePersistentDisk.pdName", gce_handle },
    { "kubernetes.io/azure-disk", "disk.csi.azure.com", "azureDisk.diskURI", plain_handle },
    { "kubernetes.io/cinder", "cinder.csi.openstack.org", "cinder.volumeID", plain_handle },
    { PL_FIT_OPT_IN_PLUGIN, "pxd.portworx.com", "portworxVolume.volumeID", plain_handle },
};

static struct pl_fit_volume migrated(struct pl_table *names, const struct plugin *plugin)
{
    return (struct pl_fit_volume){
        .driver = pl_fit_driver_name(names, plugin->driver),
        .in_tree = true,
        .opt_in = strcmp(plugin->name, PL_FIT_OPT_IN_PLUGIN) == 0,
    };
}

static int finish(struct pl_fit_volume volume, char *handle, struct pl_fit_volume *ret)
{
    if (!volume.driver || !handle) {
        free(handle);
        return -ENOMEM;
    }
    *ret = volume;
    ret->handle = handle;
    return 0;
}

static int from_in_tree(struct pl_table *names, const pl_json *source, const pl_json *labels,
                        struct pl_fit_volume *ret)
{
    for (const struct plugin *plugin = plugins; plugin < plugins + PL_COUNT(plugins); plugin++) {
        const char *id = pl_json_string(source, plugin->id_path);
        if (id)
            return finish(migrated(names, plugin), plugin->handle(id, labels), ret);
    }
    *ret = (struct pl_fit_volume){ 0 };
    return 0;
}

int pl_fit_volume_from_spec(struct pl_table *names, const pl_json *spec, const pl_json *labels,
                            struct pl_fit_volume *ret)
{
    const char *driver = pl_json_string(spec, "csi.driver");
    const char *handle = pl_json_string(spec, "csi.volumeHandle");
    if (!driver || !handle)
        return from_in_tree(names, spec, labels, ret);
    struct pl_fit_volume volume = { .driver = pl_fit_driver_name(names, driver) };
    return finish(volume, strdup(handle), ret);
}

int pl_fit_volume_from_pod(struct pl_table *names, const pl_json *entry, struct pl_fit_volume *ret)
{
    return from_in_tree(names, entry, NULL, ret);
}

int pl_fit_volume_from_provisioner(struct pl_table *names, const char *provisioner,
                                   struct pl_fit_volume *ret)
{
    const struct plugin *plugin = plugins;
    while (plugin < plugins + PL_COUNT(plugins) && strcmp(plugin->name, provisioner) != 0)
        plugin++;
    *ret = plugin < plugins + PL_COUNT(plugins)
               ? migrated(names, plugin)
               : (struct pl_fit_volume){ .driver = pl_fit_name(names, provisioner) };
    return ret->driver ? 0 : -ENOMEM;
}

int pl_fit_volume_compare(const void *a, const void *b)
{
    const struct pl_fit_volume *left = a, *right = b;
    if (left->driver != right->driver)
        return strcmp(left->driver->text, right->driver->text);
    return strcmp(left->handle, right->handle);
}
