#include "kube/claim.h"

#include "base/array.h"
#include "base/text.h"

const char *pl_claim_selected_node(const pl_json *claim)
{
    const pl_json *annotations = pl_json_at(claim, "metadata.annotations");
    return pl_json_string(pl_json_member(annotations, PL_SELECTED_NODE), "");
}

bool pl_claim_has_volume(const pl_json *claim)
{
    return *pl_json_string_or(claim, "spec.volumeName", "");
}

bool pl_claim_is_deleting(const pl_json *claim)
{
    return pl_json_at(claim, "metadata.deletionTimestamp");
}

int pl_claim_unpin_patch(const pl_json *claim, char **ret)
{
    const char *version = pl_json_string(claim, "metadata.resourceVersion");
    struct pl_json_builder json = { 0 };

    if (!version)
        return -EBADMSG;
    pl_json_open_object(&json, NULL);
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "resourceVersion", version);
    pl_json_open_object(&json, "annotations");
    pl_json_add_null(&json, PL_SELECTED_NODE);
    return pl_json_finish_text(&json, ret);
}

bool pl_claim_is_portable(const pl_json *claim)
{
    PL_JSON_FOREACH (owner, pl_json_at(claim, "metadata.ownerReferences"))
        if (pl_json_string_is(owner, "kind", "Pod") && pl_json_is_true(owner, "controller"))
            return false;
    return !pl_claim_is_deleting(claim);
}

static bool belongs_to_cluster(const char *annotation)
{
    static const char *const prefixes[] = {
        PL_SELECTED_NODE,
        "pv.kubernetes.io/",
        "volume.kubernetes.io/storage-provisioner",
        "volume.beta.kubernetes.io/storage-provisioner",
        "volume.kubernetes.io/storage-resizer",
        "kubectl.kubernetes.io/last-applied-configuration",
    };

    for (size_t i = 0; i < PL_COUNT(prefixes); i++)
        if (pl_text_after(annotation, prefixes[i]))
            return true;
    return false;
}

/* With none to keep there is no key at all, so that applying the copy says nothing about them. */
static void add_annotations(struct pl_json_builder *json, const pl_json *annotations)
{
    bool opened = false;

    PL_JSON_FOREACH (annotation, annotations) {
        if (belongs_to_cluster(pl_json_key(annotation)))
            continue;
        if (!opened)
            pl_json_open_object(json, "annotations");
        opened = true;
        pl_json_add_copy(json, pl_json_key(annotation), annotation);
    }
    if (opened)
        pl_json_close(json);
}

void pl_claim_add_portable(struct pl_json_builder *json, const pl_json *claim)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "apiVersion", "v1");
    pl_json_add_string(json, "kind", "PersistentVolumeClaim");
    pl_json_open_object(json, "metadata");
    pl_json_add_copy(json, "name", pl_json_at(claim, "metadata.name"));
    pl_json_add_copy(json, "namespace", pl_json_at(claim, "metadata.namespace"));
    pl_json_add_copy(json, "labels", pl_json_at(claim, "metadata.labels"));
    add_annotations(json, pl_json_at(claim, "metadata.annotations"));
    pl_json_close(json);

    pl_json_open_object(json, "spec");
    PL_JSON_FOREACH (field, pl_json_at(claim, "spec"))
        if (!pl_text_equal(pl_json_key(field), "volumeName"))
            pl_json_add_copy(json, pl_json_key(field), field);
    pl_json_close(json);
    pl_json_close(json);
}
