/* containerd keeps two databases. One has each namespace's images, blobs, snapshots and containers,
 * with the labels by which they keep each other. The snapshotter's own has each snapshot's size and
 * directory. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "images/bolt.h"
#include "images/runtimes.h"

#define METADATA "../../io.containerd.metadata.v1.bolt/meta.db"
#define SNAPSHOTTER_METADATA "../metadata.db"
#define SNAPSHOTTER_PREFIX "/io.containerd.snapshotter.v1."
#define KUBERNETES_NAMESPACE "k8s.io"
#define KIND_COMMITTED 3
#define BLOCK_BYTES 4096
#define LARGEST_OBJECT_BYTES (INT64_C(1) << 44)
#define SECONDS_FROM_YEAR_1_TO_1970 INT64_C(62135596800)

struct reader {
    struct pl_image_store *store;
    const char *layers;
    char snapshotter[NAME_MAX];
    struct pl_bolt metadata;
    struct pl_bolt snapshots;

    const struct pl_bolt_entry *namespace; /* the one being read */
    struct pl_store_object *labelled;      /* whose labels are being read */
};

#define GET(bolt, from, ...) pl_bolt_get((bolt), (from), PL_BOLT_PATH(__VA_ARGS__))

/* ---- Go's encodings ---- */

static uint64_t unsigned_of(struct pl_bolt_value value)
{
    uint64_t number = 0;
    for (size_t i = 0; i < value.size && i < 10; i++)
        number |= (uint64_t)(value.text[i] & 0x7f) << (7 * i);
    return number;
}

/* A signed number has its sign in the lowest bit. */
static int64_t amount_of(struct pl_bolt_value value)
{
    uint64_t number = unsigned_of(value);
    return number & 1 ? 0 : pl_min((int64_t)(number >> 1), LARGEST_OBJECT_BYTES);
}

/* A version, then big-endian seconds and nanoseconds. One that cannot be read is in the future. */
static int64_t time_of(struct pl_bolt_value value)
{
    uint64_t seconds = 0;
    for (size_t i = 1; i <= sizeof(seconds); i++)
        seconds = seconds << 8 | (unsigned char)value.text[i];
    seconds -= SECONDS_FROM_YEAR_1_TO_1970 - 1; /* rounded up */
    return seconds < INT64_MAX / PL_SECOND ? (int64_t)seconds * PL_SECOND : INT64_MAX;
}

/* ---- Objects ---- */

/* Namespaces share blobs, but not snapshots. */
static struct pl_store_object *blob(struct reader *reader, const char *digest)
{
    return pl_store_object(reader->store, "%s", digest);
}

static struct pl_store_object *snapshot(struct reader *reader, const char *key)
{
    return pl_store_object(reader->store, "%s/%s", reader->namespace->key, key);
}

static void read_label(const struct pl_bolt_entry *label, void *context)
{
    struct reader *reader = context;
    const char *snapshotter = pl_text_after(label->key, "containerd.io/gc.ref.snapshot.");
    const char *suffix = pl_text_after(snapshotter, reader->snapshotter);
    struct pl_bolt_value value = pl_bolt_copy(label);

    if (pl_text_equal(label->key, "containerd.io/gc.root"))
        pl_store_add_root(reader->labelled);
    else if (pl_text_after(label->key, "containerd.io/gc.ref.content"))
        pl_store_refer(reader->store, reader->labelled, blob(reader, value.text));
    else if (suffix && (!*suffix || *suffix == '/'))
        pl_store_refer(reader->store, reader->labelled, snapshot(reader, value.text));
}

static void read_labels(struct reader *reader, const struct pl_bolt_entry *entry,
                        struct pl_store_object *object)
{
    reader->labelled = object;
    pl_bolt_visit(&reader->metadata, entry, PL_BOLT_PATH("labels"), read_label, reader);
}

static void read_blob(const struct pl_bolt_entry *entry, void *context)
{
    struct reader *reader = context;
    struct pl_store_object *object = blob(reader, entry->key);
    if (!object)
        return;
    int64_t size = amount_of(GET(&reader->metadata, entry, "size"));
    object->bytes = (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    object->inodes = 1;
    read_labels(reader, entry, object);
}

/* A snapshot that is not committed is a container's, or an image's that a pod has as a volume. */
static void read_snapshot(const struct pl_bolt_entry *entry, void *context)
{
    struct reader *reader = context;
    struct pl_bolt_value name = GET(&reader->metadata, entry, "name");
    struct pl_bolt_value parent_key = GET(&reader->metadata, entry, "parent");
    struct pl_store_object *parent = parent_key.size ? snapshot(reader, parent_key.text) : NULL;
    struct pl_store_object *object = snapshot(reader, entry->key);
    if (!object)
        return;

    object->is_layer = true;
    pl_store_refer(reader->store, object, parent);
    read_labels(reader, entry, object);
    if (GET(&reader->snapshots, NULL, "v1", "snapshots", name.text, "kind").text[0] ==
        KIND_COMMITTED) {
        object->bytes =
            amount_of(GET(&reader->snapshots, NULL, "v1", "snapshots", name.text, "size"));
        object->inodes =
            amount_of(GET(&reader->snapshots, NULL, "v1", "snapshots", name.text, "inodes"));
    } else if (parent) {
        parent->is_in_container = true;
    }
}

static bool is_of_kubernetes(const struct reader *reader)
{
    return pl_text_equal(reader->namespace->key, KUBERNETES_NAMESPACE);
}

static void read_image(const struct pl_bolt_entry *entry, void *context)
{
    struct reader *reader = context;
    struct pl_bolt *bolt = &reader->metadata;
    struct pl_store_object *target = blob(reader, GET(bolt, entry, "target", "digest").text);

    if (!is_of_kubernetes(reader) || GET(bolt, entry, "labels", "io.cri-containerd.pinned").size)
        pl_store_add_root(target);
    else
        pl_store_add_image(reader->store, target, time_of(GET(bolt, entry, "updatedat")));
}

static void read_leased_blob(const struct pl_bolt_entry *entry, void *reader)
{
    pl_store_add_root(blob(reader, entry->key));
}

static void read_leased_snapshot(const struct pl_bolt_entry *entry, void *reader)
{
    pl_store_add_root(snapshot(reader, entry->key));
}

static void read_lease(const struct pl_bolt_entry *entry, void *context)
{
    struct reader *reader = context;
    pl_bolt_visit(&reader->metadata, entry, PL_BOLT_PATH("content"), read_leased_blob, reader);
    pl_bolt_visit(&reader->metadata, entry, PL_BOLT_PATH("snapshots", reader->snapshotter),
                  read_leased_snapshot, reader);
}

static void read_container(const struct pl_bolt_entry *entry, void *context)
{
    struct reader *reader = context;
    struct pl_bolt *bolt = &reader->metadata;
    struct pl_bolt_value uid = GET(bolt, entry, "labels", "io.kubernetes.pod.uid");
    struct pl_bolt_value name = GET(bolt, entry, "labels", "io.kubernetes.container.name");
    if (!uid.size || !name.size)
        return;

    struct pl_bolt_value key = GET(bolt, entry, "snapshotKey");
    struct pl_bolt_value stored =
        GET(bolt, reader->namespace, "snapshots", reader->snapshotter, key.text, "name");
    uint64_t id = unsigned_of(GET(&reader->snapshots, NULL, "v1", "snapshots", stored.text, "id"));
    if (id)
        pl_store_add_container(reader->store, entry->key, uid.text, name.text,
                               pl_text_format("%s/%" PRIu64 "/fs", reader->layers, id));
}

static void read_namespace(const struct pl_bolt_entry *namespace, void *context)
{
    struct reader *reader = context;
    struct pl_bolt *bolt = &reader->metadata;

    reader->namespace = namespace;
    pl_bolt_visit(bolt, namespace, PL_BOLT_PATH("content", "blob"), read_blob, reader);
    pl_bolt_visit(bolt, namespace, PL_BOLT_PATH("snapshots", reader->snapshotter), read_snapshot,
                  reader);
    pl_bolt_visit(bolt, namespace, PL_BOLT_PATH("images"), read_image, reader);
    pl_bolt_visit(bolt, namespace, PL_BOLT_PATH("leases"), read_lease, reader);
    if (is_of_kubernetes(reader))
        pl_bolt_visit(bolt, namespace, PL_BOLT_PATH("containers"), read_container, reader);
}

/* ---- The files ---- */

static int open_database(const char *layers, const char *name, struct pl_bolt *bolt,
                         struct pl_error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", layers, name);
    int r = pl_bolt_open(path, bolt);
    return r < 0 ? pl_fail(error, r, "containerd's %s: %m", strrchr(name, '/') + 1) : 0;
}

static int read_store(const struct pl_host *host, const char *layers, struct pl_image_store *store,
                      struct pl_error *error)
{
    struct reader reader = { .store = store, .layers = layers };
    const char *snapshotter = strstr(layers, SNAPSHOTTER_PREFIX) + strlen(SNAPSHOTTER_PREFIX);
    snprintf(reader.snapshotter, sizeof(reader.snapshotter), "%.*s", (int)strcspn(snapshotter, "/"),
             snapshotter);

    (void)host;
    int r = open_database(layers, METADATA, &reader.metadata, error);
    if (r < 0)
        return r;
    r = open_database(layers, SNAPSHOTTER_METADATA, &reader.snapshots, error);
    if (r < 0) {
        pl_bolt_close(&reader.metadata);
        return r;
    }
    pl_bolt_visit(&reader.metadata, NULL, PL_BOLT_PATH("v1"), read_namespace, &reader);
    r = pl_bolt_close(&reader.snapshots);
    r = pl_bolt_close(&reader.metadata) ?: r ?: store->error;
    if (r == 0 && pl_table_count(&store->objects) == 0)
        return pl_fail(error, -EBADMSG, "containerd's meta.db has a layout that is not known");
    return r < 0 ? pl_fail(error, r, "containerd's databases: %m") : 0;
}

static int64_t version(const char *layers)
{
    return pl_changed_ns(layers, METADATA);
}

const struct pl_runtime pl_containerd = { version, read_store };
