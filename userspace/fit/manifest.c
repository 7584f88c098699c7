#include "fit/manifest.h"

#include <string.h>

#include "base/array.h"
#include "base/json_builder.h"
#include "base/text.h"
#include "fit/lint.h"

static const struct workload {
    const char *kind;
    const char *template_path;
} workloads[] = {
    { "Pod", "" },
    { "Deployment", "spec.template" },
    { "StatefulSet", "spec.template" },
    { "DaemonSet", "spec.template" },
    { "ReplicaSet", "spec.template" },
    { "ReplicationController", "spec.template" },
    { "Job", "spec.template" },
    { "CronJob", "spec.jobTemplate.spec.template" },
    { "PodTemplate", "template" },
};

struct search {
    const char *wanted;
    const struct workload *workload;
    struct pl_fit_document match;
    size_t match_count;
    char seen[256]; /* the workloads' labels, as far as they fit */
};

static const char *name_of(const pl_json *object)
{
    return pl_json_string(object, "metadata.name")
               ?: pl_json_string_or(object, "metadata.generateName", "unnamed");
}

static bool is_wanted(const char *wanted, const char *kind, const char *name)
{
    size_t length = strlen(kind);
    if (wanted && strncasecmp(wanted, kind, length) == 0 && wanted[length] == '/')
        wanted += length + 1;
    return !wanted || strcmp(wanted, name) == 0;
}

static int consider(const struct pl_fit_document *document, void *context, struct pl_error *error)
{
    struct search *search = context;
    const struct workload *workload = workloads;
    while (strcmp(workload->kind, document->kind) != 0 &&
           !pl_fit_is_miswritten(document->kind, workload->kind))
        if (++workload == workloads + PL_COUNT(workloads))
            return 0;
    if (strcmp(workload->kind, document->kind) != 0)
        return pl_fail(error, -EINVAL, "kind: write %s", workload->kind);

    const char *name = name_of(document->object);
    size_t used = strlen(search->seen);
    snprintf(search->seen + used, sizeof(search->seen) - used, "%s%s/%s", used ? ", " : "",
             workload->kind, name);
    if (is_wanted(search->wanted, workload->kind, name)) {
        search->workload = workload;
        search->match = *document;
        search->match.kind = workload->kind;
        search->match_count++;
    }
    return 0;
}

static int find_workload(const pl_json *documents, struct search *search, struct pl_error *error)
{
    int r = pl_fit_documents_visit(documents, consider, search, error);
    if (r < 0 || search->match_count == 1)
        return r;
    if (!*search->seen)
        return pl_fail(error, -EINVAL,
                       "holds no Pod, Deployment, StatefulSet, DaemonSet, Job or CronJob");
    if (search->match_count == 0)
        return pl_fail(error, -EINVAL, "holds no workload named %s, only %s", search->wanted,
                       search->seen);
    return pl_fail(error, -EINVAL, "holds %zu workloads; choose one with --name: %s",
                   search->match_count, search->seen);
}

static bool is_shadowed(const pl_json *volume, const pl_json *claim_templates)
{
    PL_JSON_FOREACH (template, claim_templates)
        if (pl_json_string_is(volume, "name", name_of(template)))
            return true;
    return false;
}

/* A new replica's claims come from templates, just as those of ephemeral volumes do. Each replaces
 * a volume of its name. */
static void add_volumes(struct pl_json_builder *json, const pl_json *volumes,
                        const pl_json *claim_templates)
{
    pl_json_open_array(json, "volumes");
    PL_JSON_FOREACH (volume, volumes)
        if (!is_shadowed(volume, claim_templates))
            pl_json_add_copy(json, NULL, volume);
    PL_JSON_FOREACH (template, claim_templates) {
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "name", name_of(template));
        pl_json_open_object(json, "ephemeral");
        pl_json_add_copy(json, "volumeClaimTemplate", template);
        pl_json_close(json);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static void add_toleration(struct pl_json_builder *json, const char *key, const char *effect)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "key", key);
    pl_json_add_string(json, "operator", "Exists");
    pl_json_add_string(json, "effect", effect);
    pl_json_close(json);
}

/* With those that the API server gives every pod, and the DaemonSet controller its own. */
static void add_tolerations(struct pl_json_builder *json, const pl_json *spec, bool is_daemon)
{
    static const char *const of_daemons[] = { "node.kubernetes.io/disk-pressure",
                                              "node.kubernetes.io/memory-pressure",
                                              "node.kubernetes.io/pid-pressure",
                                              "node.kubernetes.io/unschedulable" };
    pl_json_open_array(json, "tolerations");
    PL_JSON_FOREACH (toleration, pl_json_at(spec, "tolerations"))
        pl_json_add_copy(json, NULL, toleration);
    add_toleration(json, "node.kubernetes.io/not-ready", "NoExecute");
    add_toleration(json, "node.kubernetes.io/unreachable", "NoExecute");
    for (size_t i = 0; is_daemon && i < PL_COUNT(of_daemons); i++)
        add_toleration(json, of_daemons[i], "NoSchedule");
    if (is_daemon && pl_json_is_true(spec, "hostNetwork"))
        add_toleration(json, "node.kubernetes.io/network-unavailable", "NoSchedule");
    pl_json_close(json);
}

static int build_pod(const struct search *search, const pl_json *template, const char *namespace,
                     pl_json **ret)
{
    const pl_json *owner = search->match.object;
    bool is_pod = template == owner;
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_json_open_object(&json, "metadata");
    /* No real pod has the second name, so no real claim is taken for one of its own. */
    pl_json_add_string(&json, "name", is_pod ? name_of(owner) : "(new)");
    pl_json_add_string(&json, "namespace",
                       pl_json_string_or(owner, "metadata.namespace", namespace));
    pl_json_add_string(&json, "uid", is_pod ? pl_json_string(owner, "metadata.uid") : NULL);
    pl_json_close(&json);

    pl_json_open_object(&json, "spec");
    PL_JSON_FOREACH (member, pl_json_at(template, "spec"))
        if (strcmp(pl_json_key(member), "volumes") != 0 &&
            strcmp(pl_json_key(member), "tolerations") != 0)
            pl_json_add_copy(&json, pl_json_key(member), member);
    add_tolerations(&json, pl_json_at(template, "spec"),
                    strcmp(search->match.kind, "DaemonSet") == 0);
    add_volumes(&json, pl_json_at(template, "spec.volumes"),
                pl_json_at(owner, "spec.volumeClaimTemplates"));
    return pl_json_finish(&json, ret);
}

static int read_workload(const struct search *search, const char *namespace, struct pl_table *names,
                         struct pl_fit_manifest *manifest, struct pl_error *error)
{
    const pl_json *template = pl_json_at(search->match.object, search->workload->template_path);
    int r = pl_fit_lint_pod(template, error);
    if (r < 0)
        return r;
    pl_fit_note_slips(template, &manifest->slips);
    manifest->label = pl_text_format("%s/%s", search->match.kind, name_of(search->match.object));
    if (!manifest->label || build_pod(search, template, namespace, &manifest->object) < 0)
        return -ENOMEM;
    manifest->uid = pl_json_string(manifest->object, "metadata.uid");
    return pl_fit_pod_from_json(names, manifest->object, PL_FIT_INCOMING, &manifest->pod, error);
}

int pl_fit_manifest_read(const pl_json *documents, const struct pl_fit_manifest_choice *choice,
                         struct pl_table *names, struct pl_fit_manifest *ret,
                         struct pl_error *error)
{
    struct search search = { .wanted = choice->name };
    int r = find_workload(documents, &search, error);
    if (r < 0)
        return r;
    if (*search.workload->template_path && pl_fit_lint_workload(search.match.object, error) < 0)
        return pl_fit_document_fail(&search.match, -EINVAL, error);

    struct pl_fit_manifest manifest = { 0 };
    r = read_workload(&search, choice->namespace, names, &manifest, error);
    if (r == 0) {
        *ret = manifest;
        return 0;
    }
    pl_fit_manifest_done(&manifest);
    if (r == -ENOMEM)
        return pl_fail(error, r, "%m");
    if (*search.workload->template_path)
        pl_error_set(error, r, "%s.%s", search.workload->template_path, error->text);
    return pl_fit_document_fail(&search.match, r, error);
}

struct plan {
    struct pl_fit_cluster *cluster;
    const char *namespace;
};

static int plan_storage(const struct pl_fit_document *document, void *context,
                        struct pl_error *error)
{
    const struct plan *plan = context;
    bool is_class = pl_text_equal(document->kind, "StorageClass");
    if (!is_class && !pl_text_equal(document->kind, "PersistentVolume"))
        return 0;
    if (pl_fit_catalog_get(&plan->cluster->catalog, is_class ? PL_FIT_CLASSES : PL_FIT_VOLUMES,
                           name_of(document->object), 0))
        return 0;
    return pl_fit_cluster_put(plan->cluster, pl_fit_kind_named(document->kind), document->object,
                              error);
}

static int plan_claim(const struct pl_fit_document *document, void *context, struct pl_error *error)
{
    const struct plan *plan = context;
    const pl_json *claim = document->object;
    if (!pl_text_equal(document->kind, "PersistentVolumeClaim"))
        return 0;
    PL_AUTO(pl_freep)
    char *key = pl_fit_claim_key(pl_json_string_or(claim, "metadata.namespace", plan->namespace),
                                 name_of(claim));
    int r = key ? pl_fit_catalog_plan_claim(&plan->cluster->catalog, key, claim, error) : -ENOMEM;
    return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
}

static int plan_ephemeral_claims(const pl_json *pod, struct pl_fit_catalog *catalog,
                                 struct pl_error *error)
{
    PL_JSON_FOREACH (volume, pl_json_at(pod, "spec.volumes")) {
        if (!pl_json_at(volume, "ephemeral"))
            continue;
        PL_AUTO(pl_freep) char *key = pl_fit_ephemeral_claim_key(pod, volume);
        const pl_json *template = pl_json_at(volume, "ephemeral.volumeClaimTemplate");
        int r = key ? pl_fit_catalog_plan_claim(catalog, key, template, error) : -ENOMEM;
        if (r == -ENOMEM)
            return pl_fail(error, r, "%m");
        if (r < 0)
            return pl_fail(error, r, "the claim template of volume %s: %s",
                           pl_json_string_or(volume, "name", ""), error->text);
    }
    return 0;
}

int pl_fit_manifest_apply(const struct pl_fit_manifest *manifest, const pl_json *documents,
                          struct pl_fit_cluster *cluster, struct pl_error *error)
{
    struct plan plan = { cluster, pl_fit_namespace(manifest->object) };
    int r = pl_fit_documents_visit(documents, plan_storage, &plan, error);
    if (r == 0)
        r = pl_fit_documents_visit(documents, plan_claim, &plan, error);
    if (r < 0)
        return r;
    if (!manifest->uid)
        return plan_ephemeral_claims(manifest->object, &cluster->catalog, error);
    pl_fit_cluster_forget(cluster, manifest->uid);
    return 0;
}

void pl_fit_manifest_done(struct pl_fit_manifest *manifest)
{
    free(manifest->label);
    pl_json_free(manifest->object);
    pl_fit_pod_done(&manifest->pod);
    *manifest = (struct pl_fit_manifest){ 0 };
}

static bool uses_host_ports(const pl_json *spec)
{
    PL_JSON_FOREACH (container, pl_json_at(spec, "containers"))
        PL_JSON_FOREACH (port, pl_json_at(container, "ports"))
            if (pl_json_at(port, "hostPort") || pl_json_is_true(spec, "hostNetwork"))
                return true;
    return false;
}

struct pl_fit_unchecked pl_fit_manifest_unchecked(const struct pl_fit_manifest *manifest,
                                                  const struct pl_fit_cluster *cluster)
{
    static const char *const fields[] = { "topologySpreadConstraints", "resourceClaims",
                                          "schedulingGates" };
    const pl_json *spec = pl_json_at(manifest->object, "spec");
    struct pl_fit_unchecked unchecked = { { "pod affinity" } };
    const char **next = &unchecked.items[1];

    for (size_t i = 0; i < PL_COUNT(fields); i++)
        if (pl_json_at(spec, fields[i]))
            *next++ = fields[i];
    if (uses_host_ports(spec))
        *next++ = "host ports";
    if (manifest->pod.mount_count > 0) {
        *next++ = "volume zone labels";
        if (cluster->capacity_is_unknown)
            *next++ = "volume capacity";
        *next++ = "volume access modes";
    }
    if (!manifest->uid)
        *next++ = "what admission adds (LimitRange, RuntimeClass, webhooks)";
    return unchecked;
}
