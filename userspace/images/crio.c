/* CRI-O keeps JSON lists of layers, images and containers beside the layers' directory. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/number.h"
#include "base/text.h"
#include "images/crio_pins.h"
#include "images/runtimes.h"

#define LARGEST_LIST_BYTES (32 * PL_MIB)
#define LARGEST_LAYER_BYTES (INT64_C(1) << 44)

struct reader {
    struct pl_image_store *store;
    const char *layers;
    const struct pl_crio_pins *pins;
};

static struct pl_store_object *layer_at(struct pl_image_store *store, const pl_json *item,
                                        const char *key)
{
    const char *id = pl_json_string(item, key);
    return id && *id ? pl_store_object(store, "layer/%s", id) : NULL;
}

static struct pl_store_object *image_at(struct pl_image_store *store, const pl_json *item,
                                        const char *key)
{
    return pl_store_object(store, "image/%s", pl_json_string_or(item, key, ""));
}

/* The size is that of the layer's archive, which is near what its files take. */
static void read_layer(const struct reader *reader, const pl_json *item)
{
    struct pl_image_store *store = reader->store;
    struct pl_store_object *layer = layer_at(store, item, "id");
    if (!layer)
        return;
    layer->is_layer = true;
    layer->bytes = pl_min(pl_max(0, pl_json_integer_or(item, "diff-size", 0)), LARGEST_LAYER_BYTES);
    pl_store_refer(store, layer, layer_at(store, item, "parent"));
}

/* An image's own `created` is when it was built. Its directory tells when it was pulled. */
static void read_image(const struct reader *reader, const pl_json *item)
{
    struct pl_image_store *store = reader->store;
    struct pl_store_object *image = image_at(store, item, "id");
    char directory[NAME_MAX];

    snprintf(directory, sizeof(directory), "../overlay-images/%s",
             pl_json_string_or(item, "id", ""));
    pl_store_refer(store, image, layer_at(store, item, "layer"));
    pl_store_add_image(store, image, pl_changed_ns(reader->layers, directory) ?: INT64_MAX);
    PL_JSON_FOREACH (name, pl_json_at(item, "names"))
        if (pl_crio_pins_match(reader->pins, pl_json_string_or(name, "", "")))
            pl_store_add_root(image);
}

static void read_container(const struct reader *reader, const pl_json *item)
{
    struct pl_image_store *store = reader->store;
    const char *text = pl_json_string_or(item, "metadata", "");
    PL_AUTO(pl_json_freep) pl_json *metadata = NULL;

    pl_store_add_root(image_at(store, item, "image"));
    if (pl_json_parse(text, strlen(text), &metadata, NULL) < 0 || pl_json_is_true(metadata, "pod"))
        return;
    /* The name is k8s_CONTAINER_POD_NAMESPACE_UID_ATTEMPT. */
    char name[64], uid[64];
    if (sscanf(pl_json_string_or(metadata, "name", ""), "k8s_%63[^_]_%*[^_]_%*[^_]_%63[^_]", name,
               uid) == 2)
        pl_store_add_container(
            store, pl_json_string_or(item, "id", ""), uid, name,
            pl_text_format("%s/%s/diff", reader->layers, pl_json_string_or(item, "layer", "")));
}

static const struct list {
    const char *path;
    void (*read)(const struct reader *reader, const pl_json *item);
    bool is_optional;
} lists[] = {
    { "../overlay-layers/layers.json", read_layer, false },
    { "../overlay-images/images.json", read_image, false },
    { "../overlay-containers/containers.json", read_container, true },
    { "../overlay-containers/volatile-containers.json", read_container, true },
};

static int read_list(const struct reader *reader, const struct list *list)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/%s", reader->layers, list->path);
    PL_AUTO(pl_freep) char *text = NULL;
    PL_AUTO(pl_json_freep) pl_json *items = NULL;
    size_t size;

    int r = path ? pl_file_read(AT_FDCWD, path, LARGEST_LIST_BYTES, &text, &size) : -ENOMEM;
    r = r ?: pl_json_parse(text, size, &items, NULL);
    PL_JSON_FOREACH (item, items)
        list->read(reader, item);
    return r == -ENOENT && list->is_optional ? 0 : r ?: reader->store->error;
}

static int64_t version(const char *layers)
{
    int64_t latest_ns = 0;
    for (size_t i = 0; i < PL_COUNT(lists); i++)
        latest_ns = pl_max(latest_ns, pl_changed_ns(layers, lists[i].path));
    return latest_ns;
}

static int read_store(const struct pl_host *host, const char *layers, struct pl_image_store *store,
                      struct pl_error *error)
{
    PL_AUTO(pl_crio_pins_done) struct pl_crio_pins pins = { 0 };
    const struct reader reader = { store, layers, &pins };

    int r = pl_crio_pins_read(host, &pins);
    if (r < 0)
        return pl_fail(error, r, "CRI-O's configuration in /etc/crio: %m");
    for (size_t i = 0; i < PL_COUNT(lists); i++) {
        r = read_list(&reader, &lists[i]);
        if (r < 0)
            return pl_fail(error, r, "CRI-O's %s: %m", strrchr(lists[i].path, '/') + 1);
    }
    /* Pods are running, so their containers are listed elsewhere, and every image looks unused. */
    return store->container_count > 0
               ? 0
               : pl_fail(error, -ENOENT, "CRI-O lists no container beside its images");
}

const struct pl_runtime pl_crio = { version, read_store };
