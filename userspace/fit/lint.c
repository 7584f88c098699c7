#include "fit/lint.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "kube/resources.h"

#define LONGEST_SLIP 32

enum shape {
    ANY,
    TEXT,
    MAPPING,
    LIST, /* of mappings */
    RESOURCE_LIST,
    TEXTS, /* a list or a mapping of them */
    MISPLACED,
};

/* A table ends with an empty field. Keys that it lacks pass, unless they are close to one of its
 * own: later releases of Kubernetes add fields. */
struct field {
    const char *key;
    enum shape shape;
    const struct field *fields;
    const char *home;    /* where a misplaced field belongs */
    const char *keyword; /* a value of a text that means something only in this case */
};

static const struct field resources[] = {
    { .key = "requests", .shape = RESOURCE_LIST },
    { .key = "limits", .shape = RESOURCE_LIST },
    { .key = PL_CPU, .shape = MISPLACED, .home = "requests or limits" },
    { .key = PL_MEMORY, .shape = MISPLACED, .home = "requests or limits" },
    { .key = PL_EPHEMERAL_STORAGE, .shape = MISPLACED, .home = "requests or limits" },
    { 0 },
};

static const struct field container_item[] = {
    { .key = "resources", .shape = MISPLACED, .home = "the container" },
    { .key = "emptyDir", .shape = MISPLACED, .home = "volumes" },
    { 0 },
};

static const struct field container[] = {
    { .key = "resources", .shape = MAPPING, .fields = resources },
    { .key = "restartPolicy", .shape = TEXT, .keyword = "Always" },
    { .key = "env", .shape = LIST, .fields = container_item },
    { .key = "ports", .shape = LIST, .fields = container_item },
    { .key = "volumeMounts", .shape = LIST, .fields = container_item },
    { .key = "initContainers", .shape = MISPLACED, .home = "the pod's spec" },
    { .key = "requests", .shape = MISPLACED, .home = "resources" },
    { .key = "limits", .shape = MISPLACED, .home = "resources" },
    { .key = "nodeSelector", .shape = MISPLACED, .home = "the pod's spec" },
    { .key = "tolerations", .shape = MISPLACED, .home = "the pod's spec" },
    { .key = "volumes", .shape = MISPLACED, .home = "the pod's spec" },
    { 0 },
};

static const struct field empty_dir[] = {
    { .key = "sizeLimit" },
    { .key = "medium", .shape = TEXT },
    { 0 },
};

static const struct field claim[] = { { .key = "claimName", .shape = TEXT }, { 0 } };

static const struct field volume[] = {
    { .key = "emptyDir", .shape = MAPPING, .fields = empty_dir },
    { .key = "persistentVolumeClaim", .shape = MAPPING, .fields = claim },
    { .key = "ephemeral", .shape = MAPPING },
    { .key = "sizeLimit", .shape = MISPLACED, .home = "emptyDir" },
    { .key = "claimName", .shape = MISPLACED, .home = "persistentVolumeClaim" },
    { 0 },
};

static const struct field toleration[] = {
    { .key = "key", .shape = TEXT },
    { .key = "operator", .shape = TEXT, .keyword = "Exists" },
    { .key = "value", .shape = TEXT },
    { .key = "effect", .shape = TEXT, .keyword = "NoSchedule" },
    { 0 },
};

static const struct field expression[] = {
    { .key = "key", .shape = TEXT },
    { .key = "operator", .shape = TEXT, .keyword = "In" },
    { .key = "values", .shape = TEXTS },
    { 0 },
};

static const struct field term[] = {
    { .key = "matchExpressions", .shape = LIST, .fields = expression },
    { .key = "matchFields", .shape = LIST, .fields = expression },
    { 0 },
};

static const struct field node_selector[] = {
    { .key = "nodeSelectorTerms", .shape = LIST, .fields = term },
    { 0 },
};

static const struct field node_affinity[] = {
    { .key = "preferredDuringSchedulingIgnoredDuringExecution" },
    { .key = "requiredDuringSchedulingIgnoredDuringExecution",
      .shape = MAPPING,
      .fields = node_selector },
    { .key = "nodeSelectorTerms",
      .shape = MISPLACED,
      .home = "requiredDuringSchedulingIgnoredDuringExecution" },
    { 0 },
};

static const struct field affinity[] = {
    { .key = "podAffinity" },
    { .key = "nodeAffinity", .shape = MAPPING, .fields = node_affinity },
    { 0 },
};

static const struct field spec[] = {
    { .key = "nodeSelector", .shape = TEXTS },
    { .key = "tolerations", .shape = LIST, .fields = toleration },
    { .key = "affinity", .shape = MAPPING, .fields = affinity },
    { .key = "nodeAffinity", .shape = MISPLACED, .home = "affinity" },
    { .key = "containers", .shape = LIST, .fields = container },
    { .key = "initContainers", .shape = LIST, .fields = container },
    { .key = "volumes", .shape = LIST, .fields = volume },
    { .key = "resources", .shape = MAPPING, .fields = resources },
    { .key = "overhead", .shape = RESOURCE_LIST },
    { .key = "nodeName", .shape = TEXT },
    { .key = "volumeClaimTemplates", .shape = MISPLACED, .home = "the StatefulSet's spec" },
    { 0 },
};

static const struct field metadata[] = { { .key = "namespace", .shape = TEXT }, { 0 } };

static const struct field pod_fields[] = {
    { .key = "metadata", .shape = MAPPING, .fields = metadata },
    { .key = "spec", .shape = MAPPING, .fields = spec },
    { .key = "volumes", .shape = MISPLACED, .home = "spec" },
    { .key = "initContainers", .shape = MISPLACED, .home = "spec" },
    { .key = "nodeName", .shape = MISPLACED, .home = "spec" },
    { .key = "volumeClaimTemplates", .shape = MISPLACED, .home = "the StatefulSet's spec" },
    { 0 },
};

static const struct field job_spec[] = {
    { .key = "volumes", .shape = MISPLACED, .home = "the template's spec" },
    { .key = "initContainers", .shape = MISPLACED, .home = "the template's spec" },
    { 0 },
};

static const struct field job[] = { { .key = "spec", .shape = MAPPING, .fields = job_spec },
                                    { 0 } };

static const struct field workload_spec[] = {
    { .key = "volumeClaimTemplates", .shape = LIST },
    { .key = "jobTemplate", .shape = MAPPING, .fields = job },
    { .key = "nodeSelector", .shape = MISPLACED, .home = "the template's spec" },
    { .key = "tolerations", .shape = MISPLACED, .home = "the template's spec" },
    { .key = "volumes", .shape = MISPLACED, .home = "the template's spec" },
    { .key = "initContainers", .shape = MISPLACED, .home = "the template's spec" },
    { 0 },
};

static const struct field workload_fields[] = {
    { .key = "metadata", .shape = MAPPING, .fields = metadata },
    { .key = "spec", .shape = MAPPING, .fields = workload_spec },
    { .key = "volumes", .shape = MISPLACED, .home = "the template's spec" },
    { .key = "volumeClaimTemplates", .shape = MISPLACED, .home = "spec" },
    { 0 },
};

bool pl_fit_is_miswritten(const char *written, const char *right)
{
    const char *word = written + strspn(written, " ");
    size_t length = strlen(right);
    return strncasecmp(word, right, length) == 0 && !isalnum((unsigned char)word[length]) &&
           strcmp(written, right) != 0;
}

static bool is_slip_for(const char *key, const char *right)
{
    return strlen(key) <= LONGEST_SLIP &&
           (strcasecmp(key, right) == 0 || pl_text_distance(key, right) <= strlen(right) / 4);
}

static int lint_resource_names(const pl_json *list, struct pl_error *error)
{
    PL_JSON_FOREACH (entry, list) {
        const char *name = pl_json_key(entry);
        if (strcmp(name, PL_CPU) != 0 && strcmp(name, PL_MEMORY) != 0 &&
            strcmp(name, PL_EPHEMERAL_STORAGE) != 0 && !pl_resource_is_scalar(name))
            return pl_fail(error, -EINVAL,
                           ".%s: is not a resource: write cpu, memory, ephemeral-storage, "
                           "hugepages-SIZE or DOMAIN/NAME",
                           name);
    }
    return 0;
}

static int lint_text(const char *text, const char *keyword, struct pl_error *error)
{
    if (!text)
        return pl_fail(error, -EINVAL, ": must be text; put it in quotes");
    if (keyword && pl_fit_is_miswritten(text, keyword))
        return pl_fail(error, -EINVAL, ": write %s", keyword);
    return 0;
}

static int lint_texts(const pl_json *texts, struct pl_error *error)
{
    if (!pl_json_is_array(texts) && !pl_json_is_object(texts))
        return pl_fail(error, -EINVAL, ": must be a list or a mapping, not one value");
    PL_JSON_FOREACH (item, texts)
        if (!pl_json_string(item, "") && !pl_json_is_null(item))
            return pl_fail(error, -EINVAL, ": each value must be text; put it in quotes");
    return 0;
}

static int lint_mapping(const pl_json *mapping, const struct field *fields, struct pl_error *error);

static int lint_list(const pl_json *list, const struct field *fields, struct pl_error *error)
{
    if (!pl_json_is_array(list))
        return pl_fail(error, -EINVAL, ": must be a list");
    size_t index = 0;
    PL_JSON_FOREACH (item, list) {
        int r = lint_mapping(item, fields, error);
        if (r < 0)
            return pl_fail(error, r, "[%zu]%s", index, error->text);
        index++;
    }
    return 0;
}

static int lint_value(const pl_json *value, const struct field *field, struct pl_error *error)
{
    if (field->shape == ANY || pl_json_is_null(value))
        return 0;
    if (field->shape == MISPLACED)
        return pl_fail(error, -EINVAL, ": belongs under %s", field->home);
    if (field->shape == TEXT)
        return lint_text(pl_json_string(value, ""), field->keyword, error);
    if (field->shape == TEXTS)
        return lint_texts(value, error);
    if (field->shape == LIST)
        return lint_list(value, field->fields, error);
    int r = lint_mapping(value, field->fields, error);
    return r == 0 && field->shape == RESOURCE_LIST ? lint_resource_names(value, error) : r;
}

static int lint_member(const pl_json *member, const struct field *fields, struct pl_error *error)
{
    for (const struct field *field = fields; field && field->key; field++)
        if (strcmp(pl_json_key(member), field->key) == 0)
            return lint_value(member, field, error);
    for (const struct field *field = fields; field && field->key; field++)
        if (field->shape != MISPLACED && is_slip_for(pl_json_key(member), field->key))
            return pl_fail(error, -EINVAL, ": is not a field; did you mean %s?", field->key);
    return 0;
}

static int lint_mapping(const pl_json *mapping, const struct field *fields, struct pl_error *error)
{
    if (!pl_json_is_object(mapping))
        return pl_fail(error, -EINVAL, ": must be a mapping");
    PL_JSON_FOREACH (member, mapping) {
        int r = lint_member(member, fields, error);
        if (r < 0)
            return pl_fail(error, r, ".%s%s", pl_json_key(member), error->text);
    }
    return 0;
}

static int lint_object(const pl_json *object, const struct field *fields, struct pl_error *error)
{
    int r = pl_json_is_object(object) ? lint_mapping(object, fields, error) : 0;
    return r < 0 ? pl_fail(error, r, "%s", error->text + strlen(".")) : 0;
}

int pl_fit_lint_workload(const pl_json *workload, struct pl_error *error)
{
    return lint_object(workload, workload_fields, error);
}

int pl_fit_lint_placed_pod(const pl_json *pod, struct pl_error *error)
{
    return lint_object(pod, pod_fields, error);
}

int pl_fit_lint_pod(const pl_json *pod, struct pl_error *error)
{
    int r = lint_object(pod, pod_fields, error);
    if (r < 0)
        return r;
    if (!pl_json_first(pl_json_at(pod, "spec.containers")))
        return pl_fail(error, -EINVAL, "spec.containers: is missing or empty");
    if (pl_json_at(pod, "spec.resources.requests." PL_EPHEMERAL_STORAGE) ||
        pl_json_at(pod, "spec.resources.limits." PL_EPHEMERAL_STORAGE))
        return pl_fail(error, -EINVAL,
                       "spec.resources: cannot name ephemeral-storage; put it on a container");
    return 0;
}

/* ---- What the API server accepts ---- */

static void note_size(const pl_json *size, const char *owner, struct pl_slips *slips)
{
    const char *text = pl_json_string(size, "");
    if (text && !strpbrk(text, "0123456789"))
        pl_slips_add(slips, "%s: %s \"%s\" has no number, and reads as 0", owner, pl_json_key(size),
                     text);
    else if (text && pl_text_ends_with(text, "m") && strcmp(pl_json_key(size), PL_CPU) != 0)
        pl_slips_add(slips, "%s: %s \"%s\" is in thousandths of a byte; did you mean Mi?", owner,
                     pl_json_key(size), text);
}

static void note_containers(const pl_json *containers, struct pl_slips *slips)
{
    PL_JSON_FOREACH (each, containers)
        PL_JSON_FOREACH (list, pl_json_at(each, "resources"))
            PL_JSON_FOREACH (size, pl_json_is_object(list) ? list : NULL)
                note_size(size, pl_json_string_or(each, "name", "a container"), slips);
}

void pl_fit_note_slips(const pl_json *pod, struct pl_slips *slips)
{
    note_containers(pl_json_at(pod, "spec.initContainers"), slips);
    note_containers(pl_json_at(pod, "spec.containers"), slips);
    PL_JSON_FOREACH (each, pl_json_at(pod, "spec.volumes")) {
        const char *name = pl_json_string_or(each, "name", "a volume");
        const char *medium = pl_json_string_or(each, "emptyDir.medium", "");
        note_size(pl_json_at(each, "emptyDir.sizeLimit"), name, slips);
        if (pl_fit_is_miswritten(medium, "Memory"))
            pl_slips_add(slips, "%s: the kubelet knows no medium \"%s\"; write Memory", name,
                         medium);
    }
}
