/* How each kind of object enters and leaves the cluster. */
#include <string.h>
#include <utlist.h>

#include "base/text.h"
#include "fit/capacity.h"
#include "fit/history.h"
#include "fit/slots.h"
#include "history/history.h"
#include "report/volume.h"

static struct pl_fit_node *edit_known_node(struct pl_fit_cluster *cluster, const char *name)
{
    struct pl_fit_node *node = pl_table_get(&cluster->nodes, name);
    pl_fit_cluster_touch(cluster, node);
    return node;
}

static int put_node(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                    const pl_json *object, struct pl_error *error)
{
    struct pl_fit_node_facts facts;
    struct pl_fit_node *node = pl_fit_cluster_edit_node(cluster, key->name);
    int r = node ? pl_fit_node_facts_from_json(&cluster->names, object, &facts, error) : -ENOMEM;
    if (r < 0)
        return r;
    bool is_relabelled = !node->exists || !pl_json_equal(node->facts.labels, facts.labels);
    pl_fit_node_facts_done(&node->facts);
    node->facts = facts;
    node->exists = true;
    r = is_relabelled ? pl_fit_capacity_match(cluster, node) : 0;
    node->exists = r == 0;
    return r;
}

static void remove_node(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    struct pl_fit_node *node = edit_known_node(cluster, key->name);
    if (node)
        node->exists = false;
    cluster->departures++;
}

static void remove_csi_node(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    struct pl_fit_node *node = edit_known_node(cluster, key->name);
    if (node) {
        free(node->csi.limits);
        node->csi = (struct pl_fit_csi_facts){ 0 };
    }
}

static int put_csi_node(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                        const pl_json *object, struct pl_error *error)
{
    (void)error;
    remove_csi_node(cluster, key);
    struct pl_fit_node *node = pl_fit_cluster_edit_node(cluster, key->name);
    return node ? pl_fit_csi_facts_from_json(&cluster->names, object, &node->csi) : -ENOMEM;
}

static void remove_report(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    struct pl_fit_node *node = edit_known_node(cluster, key->name);
    if (node)
        pl_report_free(PL_MOVE(node->report));
}

static int put_report(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                      const pl_json *object, struct pl_error *error)
{
    remove_report(cluster, key);
    struct pl_fit_node *node = pl_fit_cluster_edit_node(cluster, key->name);
    int r = node ? pl_report_from_json(object, &node->report, error) : -ENOMEM;
    if (r == 0)
        pl_report_drop_details(node->report);
    return r;
}

static void remove_pod(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    pl_fit_cluster_forget(cluster, key->uid);
}

/* A pod that is still pending keeps its reservation; one that is bound no longer needs it. */
static int house_pod(struct pl_fit_cluster *cluster, const char *uid, const char *node_name,
                     struct pl_fit_pod *pod)
{
    struct pl_fit_node *node = *node_name ? pl_fit_cluster_edit_node(cluster, node_name) : NULL;
    struct pl_fit_resident *resident = pl_fit_cluster_resident(cluster, uid);
    if (!resident || (*node_name && !node))
        return -ENOMEM;

    pl_fit_pod_done(&resident->pod);
    resident->pod = *pod;
    *pod = (struct pl_fit_pod){ 0 };
    resident->known_until_ns = 0;
    if (node)
        resident->reserved_until_ns = 0;
    pl_fit_cluster_move(cluster, resident, resident->reserved_until_ns ? resident->node : node);
    return 0;
}

static int put_pod(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                   const pl_json *object, struct pl_error *error)
{
    if (pl_json_string_is(object, "status.phase", "Succeeded") ||
        pl_json_string_is(object, "status.phase", "Failed")) {
        remove_pod(cluster, key);
        return 0;
    }
    PL_AUTO(pl_fit_pod_done) struct pl_fit_pod pod = { 0 };
    enum pl_fit_view view = cluster->catalog.storage_only ? PL_FIT_STORAGE : PL_FIT_PLACED;
    int r = pl_fit_pod_from_json(&cluster->names, object, view, &pod, error);
    return r < 0
               ? r
               : house_pod(cluster, key->uid, pl_json_string_or(object, "spec.nodeName", ""), &pod);
}

/* Follows an attachment from one state to the next. One that is new or gone is zeroed. */
static int follow_attachment(struct pl_fit_node *node, const struct pl_fit_name *driver,
                             const struct pl_fit_attachment *before,
                             const struct pl_fit_attachment *after)
{
    if (after->refused_ns && after->refused_ns != before->refused_ns)
        return pl_fit_note_attach_refusal(node, driver, after->refused_ns);
    bool detached = before->attached && !after->attached;
    bool got_through = before->refused_ns && after->attached;
    bool cannot_expire = before->refused_ns == PL_ATTACH_REFUSED_UNDATED && !after->refused_ns;
    return detached || got_through || cannot_expire ? pl_fit_note_attach_refusal(node, driver, 0)
                                                    : 0;
}

static void drop_attachment(struct pl_fit_cluster *cluster, const char *name)
{
    struct pl_fit_attachment *attachment = pl_table_remove(&cluster->attachments, name);
    if (!attachment)
        return;
    pl_fit_cluster_touch(cluster, attachment->node);
    DL_DELETE(attachment->node->attachments, attachment);
    pl_fit_attachment_free(attachment);
}

static void remove_attachment(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    const struct pl_fit_attachment *attachment = pl_table_get(&cluster->attachments, key->name);
    if (attachment)
        follow_attachment(attachment->node, attachment->attacher, attachment,
                          &(struct pl_fit_attachment){ 0 });
    drop_attachment(cluster, key->name);
}

static int read_attachment(struct pl_fit_cluster *cluster, const pl_json *object,
                           struct pl_fit_attachment *attachment)
{
    const pl_json *spec = pl_json_at(object, "spec");
    attachment->attached = pl_json_is_true(object, "status.attached");
    attachment->refused_ns = pl_attachment_refused_ns(object);
    attachment->attacher =
        pl_fit_driver_name(&cluster->names, pl_json_string_or(spec, "attacher", ""));
    attachment->node = pl_fit_cluster_edit_node(cluster, pl_json_string_or(spec, "nodeName", ""));
    if (!attachment->attacher || !attachment->node ||
        pl_text_assign(&attachment->volume_name,
                       pl_json_string(spec, "source.persistentVolumeName")) < 0)
        return -ENOMEM;
    return pl_fit_volume_from_spec(&cluster->names, pl_json_at(spec, "source.inlineVolumeSpec"),
                                   NULL, &attachment->volume);
}

static int put_attachment(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                          const pl_json *object, struct pl_error *error)
{
    (void)error;
    const struct pl_fit_attachment *known = pl_table_get(&cluster->attachments, key->name);
    const struct pl_fit_attachment before = known ? *known : (struct pl_fit_attachment){ 0 };
    drop_attachment(cluster, key->name);
    struct pl_fit_attachment *attachment = calloc(1, sizeof(*attachment));
    if (!attachment)
        return -ENOMEM;
    if (read_attachment(cluster, object, attachment) < 0 ||
        !pl_table_add(&cluster->attachments, key->name, attachment)) {
        pl_fit_attachment_free(attachment);
        return -ENOMEM;
    }
    DL_APPEND(attachment->node->attachments, attachment);
    return follow_attachment(attachment->node, attachment->attacher, &before, attachment);
}

static int put_claim(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                     const pl_json *object, struct pl_error *error)
{
    PL_AUTO(pl_freep) char *claim = pl_fit_claim_key(key->namespace, key->name);
    if (!claim)
        return -ENOMEM;
    return pl_fit_catalog_put(&cluster->catalog, &cluster->names, PL_FIT_CLAIMS, claim, object,
                              error)
               ?: pl_fit_capacity_follow(cluster, claim);
}

static void remove_claim(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    PL_AUTO(pl_freep) char *claim = pl_fit_claim_key(key->namespace, key->name);
    pl_fit_catalog_remove(&cluster->catalog, PL_FIT_CLAIMS, claim);
    pl_fit_capacity_follow(cluster, claim);
}

static int put_volume(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                      const pl_json *object, struct pl_error *error)
{
    return pl_fit_catalog_put(&cluster->catalog, &cluster->names, PL_FIT_VOLUMES, key->name, object,
                              error);
}

static void remove_volume(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    pl_fit_catalog_remove(&cluster->catalog, PL_FIT_VOLUMES, key->name);
}

static int put_class(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                     const pl_json *object, struct pl_error *error)
{
    return pl_fit_catalog_put(&cluster->catalog, &cluster->names, PL_FIT_CLASSES, key->name, object,
                              error);
}

static void remove_class(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    pl_fit_catalog_remove(&cluster->catalog, PL_FIT_CLASSES, key->name);
}

static int put_driver(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                      const pl_json *object, struct pl_error *error)
{
    (void)error;
    struct pl_fit_name *driver = pl_fit_driver_name(&cluster->names, key->name);
    if (!driver)
        return -ENOMEM;
    driver->publishes_capacity = pl_json_is_true(object, "spec.storageCapacity");
    return 0;
}

/* A driver that is uninstalled stays a driver, and is absent from every node. */
static void remove_driver(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    struct pl_fit_name *driver = pl_table_get(&cluster->names, key->name);
    if (driver)
        driver->publishes_capacity = false;
}

#define CORE "/api/v1/"
#define STORAGE "/apis/storage.k8s.io/v1/"
#define NOT_ENDED "?fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed"

const struct pl_fit_kind pl_fit_kinds[PL_FIT_KIND_COUNT] = {
    { "Node", CORE "nodes", PL_FIT_ABOUT_RESOURCES, put_node, remove_node },
    { "Pod", CORE "pods" NOT_ENDED, PL_FIT_ABOUT_RESOURCES, put_pod, remove_pod },
    { "PersistentVolumeClaim", CORE "persistentvolumeclaims", PL_FIT_ABOUT_VOLUMES, put_claim,
      remove_claim },
    { "PersistentVolume", CORE "persistentvolumes", PL_FIT_ABOUT_VOLUMES, put_volume,
      remove_volume },
    { "StorageClass", STORAGE "storageclasses", PL_FIT_ABOUT_VOLUMES, put_class, remove_class },
    { "CSINode", STORAGE "csinodes", PL_FIT_ABOUT_VOLUMES, put_csi_node, remove_csi_node },
    { "CSIDriver", STORAGE "csidrivers", PL_FIT_ABOUT_VOLUMES, put_driver, remove_driver },
    { "VolumeAttachment", STORAGE "volumeattachments", PL_FIT_ABOUT_VOLUMES, put_attachment,
      remove_attachment },
    { "CSIStorageCapacity", STORAGE "csistoragecapacities", PL_FIT_ABOUT_CAPACITY,
      pl_fit_capacity_put, pl_fit_capacity_remove },
    { PL_REPORT_KIND, PL_REPORTS_PATH, PL_FIT_ABOUT_REPORTS, put_report, remove_report },
    { PL_HISTORY_KIND, PL_HISTORIES_PATH, PL_FIT_ABOUT_HISTORY, pl_fit_history_put,
      pl_fit_history_remove },
};

const struct pl_fit_kind *pl_fit_kind_named(const char *name)
{
    for (size_t i = 0; i < PL_FIT_KIND_COUNT; i++)
        if (pl_text_equal(pl_fit_kinds[i].name, name))
            return &pl_fit_kinds[i];
    return NULL;
}

int pl_fit_cluster_put(struct pl_fit_cluster *cluster, const struct pl_fit_kind *kind,
                       const pl_json *object, struct pl_error *error)
{
    struct pl_fit_key key = {
        .namespace = pl_fit_namespace(object),
        .name = pl_json_string_or(object, "metadata.name", ""),
        .uid = pl_json_string_or(object, "metadata.uid", ""),
    };
    if (!*key.name)
        return pl_fail(error, -EINVAL, "metadata.name: is missing, or is not text");

    /* Objects that people wrote have no UID. */
    PL_AUTO(pl_freep) char *stand_in = *key.uid ? NULL : pl_fit_claim_key(key.namespace, key.name);
    if (!*key.uid)
        key.uid = stand_in;
    int r = key.uid ? kind->put(cluster, &key, object, error) : -ENOMEM;
    return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
}
