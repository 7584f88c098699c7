#include "kube/workload.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "kube/client.h"

#define DIGITS "0123456789"
/* A CronJob ends its Jobs' names with their time, in minutes since 1970. */
#define SCHEDULED_TIME_DIGITS 8
#define SCHEDULED_WITHIN_MINUTES (30 * 24 * 60)
/* Kubernetes adds five characters to a generateName, and none is a vowel. */
#define RANDOM_SUFFIX_LENGTH 5
#define RANDOM_SUFFIX_LETTERS "bcdfghjklmnpqrstvwxz"
/* The API server puts no bound on what an owner reference says. */
#define MAX_KIND_BYTES 63
#define MAX_NAME_BYTES 253

const pl_json *pl_controller_reference(const pl_json *object)
{
    PL_JSON_FOREACH (owner, pl_json_at(object, "metadata.ownerReferences"))
        if (pl_json_is_true(owner, "controller"))
            return owner;
    return NULL;
}

void pl_workload_done(struct pl_workload *workload)
{
    free(workload->api_version);
    free(workload->kind);
    free(workload->name);
    *workload = (struct pl_workload){ 0 };
}

static int assign(struct pl_workload *workload, const char *api_version, const char *kind,
                  const char *name, size_t name_length)
{
    workload->api_version = strdup(api_version);
    workload->kind = strdup(kind);
    workload->name = strndup(name, name_length);
    if (!workload->api_version || !workload->kind || !workload->name)
        return -ENOMEM;
    pl_text_truncate(workload->api_version, MAX_NAME_BYTES);
    pl_text_truncate(workload->kind, MAX_KIND_BYTES);
    pl_text_truncate(workload->name, MAX_NAME_BYTES);
    return 0;
}

int pl_workload_copy(const struct pl_workload *from, struct pl_workload *workload)
{
    return assign(workload, from->api_version, from->kind, from->name, strlen(from->name));
}

int pl_workload_of_reference(const pl_json *reference, struct pl_workload *workload)
{
    const char *name = pl_json_string_or(reference, "name", "");
    return assign(workload, pl_json_string_or(reference, "apiVersion", ""),
                  pl_json_string_or(reference, "kind", ""), name, strlen(name));
}

static const char *label(const pl_json *pod, const char *key)
{
    return pl_json_string(pl_json_member(pl_json_at(pod, "metadata.labels"), key), "");
}

/* ---- Pods that only their names group ---- */

static bool is_serial(const char *word, size_t length)
{
    if (length > 0 && strspn(word, DIGITS) >= length)
        return true;
    return length >= RANDOM_SUFFIX_LENGTH &&
           (strcspn(word, DIGITS) < length || strspn(word, RANDOM_SUFFIX_LETTERS) >= length);
}

/* "runner-zx81k-project-7-concurrent-0-b4t9q" gives "runner-*-project-7-concurrent-*". The first
 * word stays, and so does the number by which GitLab names a project. */
static void mask_serials(char *name)
{
    char *out = name + strcspn(name, "-");
    bool follows_project = false;

    for (const char *dash = out; *dash;) {
        const char *word = dash + 1;
        size_t length = strcspn(word, "-");
        bool is_masked = *word == '*' || (is_serial(word, length) && !follows_project);
        follows_project = pl_text_after(word, "project-") != NULL;
        if (!is_masked)
            out = (char *)memmove(out, dash, length + 1) + length + 1;
        else if (out == name || out[-1] != '*')
            out = mempcpy(out, "-*", 2);
        dash = word + length;
    }
    *out = '\0';
}

static char *group_name(const pl_json *pod)
{
    const char *name = pl_json_string_or(pod, "metadata.name", "");
    const char *prefix = pl_json_string(pod, "metadata.generateName");
    const char *app = label(pod, "app.kubernetes.io/name") ?: label(pod, "app");

    char *group = prefix && *prefix ? pl_text_format("%s*", prefix) : strdup(name);
    if (group)
        mask_serials(group);
    if (!pl_text_equal(group, name) || !app || !pl_text_after(pl_text_after(name, app), "-"))
        return group;
    free(group);
    return pl_text_format("%s-*", app);
}

static int of_lone_pod(const pl_json *pod, const char *kind, struct pl_workload *workload)
{
    const char *chosen = label(pod, PL_WORKLOAD_LABEL);
    PL_AUTO(pl_freep) char *name = chosen && *chosen ? strdup(chosen) : group_name(pod);
    return name ? assign(workload, "v1", kind, name, strlen(name)) : -ENOMEM;
}

/* The kubelet adds the node's name to that of a static pod. */
static int of_static_pod(const pl_json *pod, const char *node, struct pl_workload *workload)
{
    const char *name = pl_json_string_or(pod, "metadata.name", "");
    size_t length = strlen(name);
    if (pl_text_ends_with(name, node) && length > strlen(node) + 1)
        length -= strlen(node) + 1;
    return assign(workload, "v1", "Pod", name, length);
}

/* ---- Pods with a controller ---- */

/* A date such as 20250131 has as many digits, but is no time near the pod's. */
static bool is_scheduled_time(const pl_json *pod, const char *suffix)
{
    int64_t created_ns;
    if (strlen(suffix) != SCHEDULED_TIME_DIGITS || strspn(suffix, DIGITS) != SCHEDULED_TIME_DIGITS)
        return false;
    return pl_time_parse(pl_json_string_or(pod, "metadata.creationTimestamp", ""), &created_ns) <
               0 ||
           llabs(created_ns / PL_MINUTE - strtoll(suffix, NULL, 10)) <= SCHEDULED_WITHIN_MINUTES;
}

int pl_workload_of_pod(const pl_json *pod, struct pl_workload *workload)
{
    const pl_json *owner = pl_controller_reference(pod);
    const char *kind = pl_json_string_or(owner, "kind", "Pod");
    const char *name = pl_json_string_or(owner, "name", "");
    const char *dash = strrchr(name, '-');

    if (strcmp(kind, "Pod") == 0)
        return of_lone_pod(pod, kind, workload);
    if (strcmp(kind, "Node") == 0)
        return of_static_pod(pod, name, workload);
    if (dash && strcmp(kind, "ReplicaSet") == 0 &&
        pl_text_equal(label(pod, "pod-template-hash"), dash + 1))
        return assign(workload, "apps/v1", "Deployment", name, (size_t)(dash - name));
    if (dash && strcmp(kind, "Job") == 0 && is_scheduled_time(pod, dash + 1))
        return assign(workload, "batch/v1", "CronJob", name, (size_t)(dash - name));

    int r = pl_workload_of_reference(owner, workload);
    /* Some runners make a custom resource for each pod, of the pod's own name. */
    if (r == 0 && pl_json_string_is(pod, "metadata.name", name))
        mask_serials(workload->name);
    return r;
}

char *pl_api_version_path(const char *api_version)
{
    const char *slash = strchr(api_version, '/');
    if (!slash)
        return pl_kube_path("/api/%s", api_version);
    PL_AUTO(pl_freep) char *group = strndup(api_version, (size_t)(slash - api_version));
    return group ? pl_kube_path("/apis/%s/%s", group, slash + 1) : NULL;
}

char *pl_workload_path(const struct pl_workload *workload, const char *namespace,
                       const char *resource)
{
    PL_AUTO(pl_freep) char *head = pl_api_version_path(workload->api_version);
    PL_AUTO(pl_freep)
    char *tail = pl_kube_path("/namespaces/%s/%s/%s", namespace, resource, workload->name);
    return head && tail ? pl_text_format("%s%s", head, tail) : NULL;
}

void pl_workload_add_json(struct pl_json_builder *json, const struct pl_workload *workload)
{
    pl_json_open_object(json, "workload");
    pl_json_add_string(json, "apiVersion", workload->api_version);
    pl_json_add_string(json, "kind", workload->kind);
    pl_json_add_string(json, "name", workload->name);
    pl_json_close(json);
}

void pl_workload_read(struct pl_json_reader *reader, const pl_json *object,
                      struct pl_workload *workload)
{
    workload->api_version = pl_read_text(reader, object, "workload.apiVersion");
    workload->kind = pl_read_text(reader, object, "workload.kind");
    workload->name = pl_read_text(reader, object, "workload.name");
}
