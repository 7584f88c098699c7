#include "fit/documents.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "fit/lint.h"

int pl_fit_document_fail(const struct pl_fit_document *document, int code, struct pl_error *error)
{
    char item[32] = "", identity[sizeof(error->text) / 2] = "";
    if (document->item)
        snprintf(item, sizeof(item), ", item %zu", document->item);
    if (document->kind)
        snprintf(identity, sizeof(identity), " (%s %s)", document->kind,
                 pl_json_string_or(document->object, "metadata.name", "without a name"));
    return pl_fail(error, code, "document %zu%s%s: %s", document->number, item, identity,
                   error->text);
}

/* Unknown kinds are passed over, so one that only looks like "Pod" must not be. */
static int check_kind_spelling(const char *kind, struct pl_error *error)
{
    for (const char *it = kind; *it; it++)
        if (!isalnum((unsigned char)*it) && *it != '-')
            return pl_fail(error, -EINVAL, "kind: may hold only ASCII letters, digits and hyphens");
    return 0;
}

static int visit_object(const struct pl_fit_document *document, pl_fit_visitor *visit,
                        void *context, struct pl_error *error)
{
    int r;
    if (!pl_json_is_object(document->object))
        r = pl_fail(error, -EINVAL, "is not a Kubernetes object in YAML or JSON");
    else if (!document->kind || !*document->kind)
        r = pl_fail(error, -EINVAL, "kind: is missing");
    else
        r = visit(document, context, error) ?: check_kind_spelling(document->kind, error);
    return r < 0 ? pl_fit_document_fail(document, r, error) : 0;
}

/* In a PodList from the API server, the items do not say that they are Pods. */
static int visit_items(const pl_json *items, const char *list_kind, size_t number,
                       pl_fit_visitor *visit, void *context, struct pl_error *error)
{
    char item_kind[64];
    snprintf(item_kind, sizeof(item_kind), "%.*s", (int)(strlen(list_kind) - strlen("List")),
             list_kind);

    struct pl_fit_document document = { .number = number };
    PL_JSON_FOREACH (item, items) {
        document.object = item;
        document.kind = pl_json_string_or(item, "kind", *item_kind ? item_kind : NULL);
        document.item++;
        int r = visit_object(&document, visit, context, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int check_list_is_whole(const struct pl_fit_document *list, struct pl_error *error)
{
    /* kubectl writes the kind after the items. */
    if (!list->kind && pl_json_at(list->object, "apiVersion"))
        return pl_fail(error, -EINVAL, "kind: is missing; is the file cut short?");
    if (list->kind && pl_fit_is_miswritten(list->kind, "List"))
        return pl_fail(error, -EINVAL, "kind: write List");
    if (*pl_json_string_or(list->object, "metadata.continue", ""))
        return pl_fail(error, -EINVAL, "metadata.continue: this is one page of a longer list");
    return 0;
}

int pl_fit_documents_visit(const pl_json *documents, pl_fit_visitor *visit, void *context,
                           struct pl_error *error)
{
    size_t number = 0;
    PL_JSON_FOREACH (root, documents) {
        struct pl_fit_document document = { root, pl_json_string(root, "kind"), ++number, 0 };
        const pl_json *items = pl_json_is_array(root) ? root : pl_json_at(root, "items");
        const char *list_kind = document.kind ?: "List";
        if (items && check_list_is_whole(&document, error) < 0)
            return pl_fit_document_fail(&document, -EINVAL, error);
        int r = pl_json_is_array(items) && pl_text_ends_with(list_kind, "List")
                    ? visit_items(items, list_kind, number, visit, context, error)
                    : visit_object(&document, visit, context, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Other API groups have kinds called Node and VolumeAttachment too. */
static bool is_of_group(const pl_json *object, const struct pl_fit_kind *kind)
{
    const char *version = pl_json_string_or(object, "apiVersion", "");
    const char *slash = strchr(version, '/');
    const char *group = pl_text_after(kind->path, "/apis/");
    return !slash || (group && strncmp(group, version, (size_t)(slash - version) + 1) == 0);
}

/* "pod" or "Pod " would otherwise be passed over, and its node would look empty. */
static int refuse_near_miss(const char *written, struct pl_error *error)
{
    for (size_t i = 0; i < PL_FIT_KIND_COUNT; i++)
        if (pl_fit_is_miswritten(written, pl_fit_kinds[i].name))
            return pl_fail(error, -EINVAL, "kind: write %s", pl_fit_kinds[i].name);
    return 0;
}

static int load_object(const struct pl_fit_document *document, void *cluster,
                       struct pl_error *error)
{
    const struct pl_fit_kind *kind = pl_fit_kind_named(document->kind);
    if (!kind)
        return refuse_near_miss(document->kind, error);
    if (!is_of_group(document->object, kind))
        return 0;
    /* What an API server has stored has no slips, and may have fields that look like them. */
    bool is_written_pod =
        strcmp(kind->name, "Pod") == 0 && !pl_json_at(document->object, "metadata.resourceVersion");
    int r = is_written_pod ? pl_fit_lint_placed_pod(document->object, error) : 0;
    return r ?: pl_fit_cluster_put(cluster, kind, document->object, error);
}

int pl_fit_documents_load(const pl_json *documents, struct pl_fit_cluster *cluster,
                          struct pl_error *error)
{
    return pl_fit_documents_visit(documents, load_object, cluster, error);
}
