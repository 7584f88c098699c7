#include "fit/catalog.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/text.h"
#include "kube/claim.h"
#include "kube/workload.h"

static void entry_free(void *value)
{
    struct pl_fit_entry *entry = value;
    if (!entry)
        return;
    free(entry->volume.handle);
    free(entry->volume_name);
    free(entry->class_name);
    free(entry->selected_node);
    free(entry->owner_uid);
    pl_json_free(entry->object);
    pl_json_free(entry->topology);
    free(entry);
}
PL_DEFINE_CLEANUP(struct pl_fit_entry *, entry_free)

static const char *annotation(const pl_json *object, const char *key)
{
    return pl_json_string(pl_json_member(pl_json_at(object, "metadata.annotations"), key), "");
}

static const char *class_of(const pl_json *object, const char *default_class)
{
    return annotation(object, "volume.beta.kubernetes.io/storage-class")
               ?: pl_json_string_or(object, "spec.storageClassName", default_class);
}

/* Gives 0 if there is none. */
static int read_size(const pl_json *object, const char *list_path, int64_t *ret,
                     struct pl_error *error)
{
    pl_amount milli = 0;
    int r = pl_resource_read(pl_json_at(object, list_path), "storage", &milli, error);
    if (r < 0)
        return pl_fail(error, r, "%s%s", list_path, error->text);
    *ret = pl_amount_clamp(pl_resource_round("storage", milli));
    return 0;
}

static int read_claim(const char *key, const pl_json *object, const char *default_class,
                      struct pl_fit_entry *claim, struct pl_error *error)
{
    const char *volume_name = pl_json_string_or(object, "spec.volumeName", "");

    claim->bound = *volume_name && (annotation(object, "pv.kubernetes.io/bind-completed") ||
                                    !pl_json_string_is(object, "status.phase", "Pending"));
    claim->lost = pl_json_string_is(object, "status.phase", "Lost");
    claim->deleting = pl_claim_is_deleting(object);
    claim->volume.handle = pl_text_format("claim:%s", key);
    if (!claim->volume.handle ||
        pl_text_assign(&claim->volume_name, *volume_name ? volume_name : NULL) < 0 ||
        pl_text_assign(&claim->class_name, class_of(object, default_class)) < 0 ||
        pl_text_assign(&claim->selected_node, pl_claim_selected_node(object)) < 0)
        return -ENOMEM;
    return pl_text_assign(&claim->owner_uid, pl_json_string(pl_controller_reference(object), "uid"))
        ?: pl_json_copy_at(claim->bound ? NULL : object, "", &claim->object)
        ?: read_size(object, "spec.resources.requests", &claim->bytes, error);
}

static int read_volume(const struct pl_fit_catalog *catalog, struct pl_table *names,
                       const pl_json *object, struct pl_fit_entry *volume, struct pl_error *error)
{
    const char *phase = pl_json_string_or(object, "status.phase", "Pending");
    bool is_free = (pl_text_equal(phase, "Available") || pl_text_equal(phase, "Pending")) &&
                   !pl_json_at(object, "metadata.deletionTimestamp");
    int r = pl_fit_volume_from_spec(names, pl_json_at(object, "spec"),
                                    pl_json_at(object, "metadata.labels"), &volume->volume);
    if (r == 0 && (is_free || !catalog->storage_only))
        r = pl_json_copy_at(object, "spec.nodeAffinity.required", &volume->topology);
    if (r < 0 || !is_free)
        return r;
    return pl_text_assign(&volume->class_name, class_of(object, NULL))
        ?: pl_json_copy_at(object, "", &volume->object)
        ?: read_size(object, "spec.capacity", &volume->bytes, error);
}

/* Of several default classes, the API server takes the newest. */
static int note_default_class(struct pl_fit_catalog *catalog, const char *name,
                              const pl_json *object)
{
    if (!pl_text_equal(annotation(object, "storageclass.kubernetes.io/is-default-class"), "true"))
        return 0;
    int64_t created_ns;
    if (pl_time_parse(pl_json_string_or(object, "metadata.creationTimestamp", ""), &created_ns) < 0)
        created_ns = INT64_MAX;
    if (catalog->default_class && created_ns <= catalog->default_class_created_ns)
        return 0;
    catalog->default_class_created_ns = created_ns;
    return pl_text_assign(&catalog->default_class, name);
}

static int read_class(struct pl_fit_catalog *catalog, struct pl_table *names, const char *name,
                      const pl_json *object, struct pl_fit_entry *class)
{
    const char *provisioner = pl_json_string_or(object, "provisioner", "");
    class->waits_for_pod = pl_json_string_is(object, "volumeBindingMode", "WaitForFirstConsumer");
    class->provisions = *provisioner && !pl_text_equal(provisioner, "kubernetes.io/no-provisioner");
    return note_default_class(catalog, name, object)
        ?: pl_json_copy_at(object, "allowedTopologies", &class->topology)
        ?: pl_fit_volume_from_provisioner(names, provisioner, &class->volume);
}

static int read_entry(struct pl_fit_catalog *catalog, struct pl_table *names,
                      enum pl_fit_shelf shelf, const char *key, const pl_json *object,
                      struct pl_fit_entry *entry, struct pl_error *error)
{
    if (shelf == PL_FIT_CLAIMS)
        return read_claim(key, object, NULL, entry, error);
    if (shelf == PL_FIT_VOLUMES)
        return read_volume(catalog, names, object, entry, error);
    return read_class(catalog, names, key, object, entry);
}

static int shelve(struct pl_fit_catalog *catalog, enum pl_fit_shelf shelf, const char *key,
                  struct pl_fit_entry *entry)
{
    pl_fit_catalog_remove(catalog, shelf, key);
    if (!pl_table_add(&catalog->shelves[shelf], key, entry)) {
        entry_free(entry);
        return -ENOMEM;
    }
    if (shelf == PL_FIT_VOLUMES && entry->object)
        DL_APPEND(catalog->free_volumes, entry);
    catalog->outdated |= catalog->missed;
    catalog->missed = 0;
    return 0;
}

int pl_fit_catalog_put(struct pl_fit_catalog *catalog, struct pl_table *names,
                       enum pl_fit_shelf shelf, const char *key, const pl_json *object,
                       struct pl_error *error)
{
    PL_AUTO(entry_freep) struct pl_fit_entry *entry = calloc(1, sizeof(*entry));
    int r = entry ? read_entry(catalog, names, shelf, key, object, entry, error) : -ENOMEM;
    return r < 0 ? r : shelve(catalog, shelf, key, PL_MOVE(entry));
}

int pl_fit_catalog_plan_claim(struct pl_fit_catalog *catalog, const char *key,
                              const pl_json *template, struct pl_error *error)
{
    if (pl_table_get(&catalog->shelves[PL_FIT_CLAIMS], key))
        return 0;
    PL_AUTO(entry_freep) struct pl_fit_entry *claim = calloc(1, sizeof(*claim));
    int r = claim ? read_claim(key, template, catalog->default_class, claim, error) : -ENOMEM;
    if (r < 0)
        return r;
    claim->planned = true;
    return shelve(catalog, PL_FIT_CLAIMS, key, PL_MOVE(claim));
}

void pl_fit_catalog_remove(struct pl_fit_catalog *catalog, enum pl_fit_shelf shelf, const char *key)
{
    struct pl_fit_entry *entry = pl_table_remove(&catalog->shelves[shelf], key);
    if (entry)
        catalog->outdated |= entry->readers;
    if (entry && shelf == PL_FIT_VOLUMES && entry->object)
        DL_DELETE(catalog->free_volumes, entry);
    entry_free(entry);
}

void pl_fit_catalog_done(struct pl_fit_catalog *catalog)
{
    for (size_t i = 0; i < PL_FIT_SHELF_COUNT; i++)
        pl_table_clear(&catalog->shelves[i], entry_free);
    free(catalog->default_class);
}

const struct pl_fit_entry *pl_fit_catalog_get(struct pl_fit_catalog *catalog,
                                              enum pl_fit_shelf shelf, const char *key,
                                              pl_fit_readers reader)
{
    struct pl_fit_entry *entry = pl_table_get(&catalog->shelves[shelf], key);
    if (entry)
        entry->readers |= reader;
    else if (key)
        catalog->missed |= reader;
    return entry;
}

struct pl_fit_volume pl_fit_catalog_resolve(struct pl_fit_catalog *catalog,
                                            const struct pl_fit_mount *mount, pl_fit_readers reader)
{
    const struct pl_fit_entry *claim =
        pl_fit_catalog_get(catalog, PL_FIT_CLAIMS, mount->claim, reader);
    if (!claim)
        return mount->volume;
    const struct pl_fit_entry *bound =
        pl_fit_catalog_get(catalog, PL_FIT_VOLUMES, claim->volume_name, reader);
    if (bound)
        return bound->volume;

    const struct pl_fit_entry *class =
        pl_fit_catalog_get(catalog, PL_FIT_CLASSES, claim->class_name, reader);
    struct pl_fit_volume volume = class ? class->volume : claim->volume;
    volume.handle = claim->volume.handle;
    return volume;
}
