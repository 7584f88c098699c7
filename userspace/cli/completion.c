#include "cli/completion.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "kube/client.h"

/* The user's prompt is frozen meanwhile. */
#define LOOKUP_TIMEOUT_NS (2 * PL_SECOND)
#define METADATA_ONLY "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

struct request {
    const struct pl_flag *flags;
    size_t count;
    const char *typed;
};

void pl_completion_offer(const char *typed, const char *candidate, const char *description)
{
    if (!pl_text_after(candidate, typed))
        return;
    PL_AUTO(pl_freep) char *printable = pl_text_printable(candidate);
    if (printable)
        printf("%s%s%s\n", printable, description ? "\t" : "", description ?: "");
}

int pl_completion_end(enum pl_fallback fallback)
{
    printf(":%d\n", fallback);
    return EXIT_SUCCESS;
}

static void offer_choices(const char *typed, const char *const *choices)
{
    for (; *choices; choices++)
        pl_completion_offer(typed, *choices, NULL);
}

static void offer_flags(const struct request *request)
{
    for (size_t i = 0; i < request->count; i++) {
        PL_AUTO(pl_freep) char *name = pl_text_format("--%s", request->flags[i].name);
        pl_completion_offer(request->typed, name, request->flags[i].help);
    }
    pl_completion_offer(request->typed, "--help", "Describe this command");
}

static const char *given(const struct request *request, const char *name)
{
    for (size_t i = 0; i < request->count; i++)
        if (request->flags[i].text && pl_text_equal(request->flags[i].name, name))
            return *request->flags[i].text;
    return NULL;
}

static struct pl_kube_choice chosen_cluster(const struct request *request)
{
    return (struct pl_kube_choice){ given(request, "kubeconfig"), given(request, "context") };
}

static void offer_contexts(const struct request *request)
{
    struct pl_kube_choice choice = chosen_cluster(request);
    PL_AUTO(pl_json_freep) pl_json *names = NULL;
    if (pl_kube_context_names(&choice, &names) < 0)
        return;
    PL_JSON_FOREACH (name, names)
        pl_completion_offer(request->typed, pl_json_string(name, ""), NULL);
}

/* `resource` is pods, nodes or namespaces. A cluster that does not answer offers nothing. */
static void offer_objects(const struct request *request, const char *resource)
{
    struct pl_kube_choice choice = chosen_cluster(request);
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = NULL;
    struct pl_error error;
    if (pl_kube_open(NULL, &choice, &kube, &error) < 0)
        return;

    const char *namespace = given(request, "namespace") ?: pl_kube_namespace(kube);
    PL_AUTO(pl_freep)
    char *path = pl_text_equal(resource, "pods")
                     ? pl_kube_path("/api/v1/namespaces/%s/pods", namespace)
                     : pl_kube_path("/api/v1/%s", resource);
    struct pl_kube_request get = { .path = path,
                                   .accept = METADATA_ONLY,
                                   .timeout_ns = LOOKUP_TIMEOUT_NS };
    PL_AUTO(pl_json_freep) pl_json *list = NULL;
    if (pl_kube_do(kube, &get, &list, &error) < 0)
        return;
    PL_JSON_FOREACH (item, pl_json_at(list, "items"))
        pl_completion_offer(request->typed, pl_json_string(item, "metadata.name"), NULL);
}

static enum pl_fallback complete_value(const struct request *request, const struct pl_flag *flag)
{
    if (pl_text_equal(flag->value_name, "FILE") || pl_text_equal(flag->value_name, "PATH"))
        return PL_FALLBACK_FILES;
    if (pl_text_equal(flag->value_name, "DIR"))
        return PL_FALLBACK_DIRECTORIES;

    if (flag->boolean || flag->choices)
        offer_choices(request->typed, flag->choices ?: (const char *[]){ "true", "false", NULL });
    else if (pl_text_ends_with(flag->name, "namespace"))
        offer_objects(request, "namespaces");
    else if (pl_text_equal(flag->name, "node"))
        offer_objects(request, "nodes");
    else if (pl_text_equal(flag->name, "context"))
        offer_contexts(request);
    return PL_FALLBACK_NOTHING;
}

enum pl_fallback pl_complete(const struct pl_usage_text *usage, const struct pl_flag *flags,
                             size_t count, const struct pl_cursor *cursor)
{
    struct request request = { flags, count, cursor->typed };
    bool at_flag = cursor->in_flags && *cursor->typed == '-';
    bool at_first_operand = !at_flag && cursor->operands_before == 0;

    if (cursor->value_of)
        return complete_value(&request, cursor->value_of);
    if (usage->runs_a_command && !at_flag)
        return PL_FALLBACK_FILES;

    if (at_first_operand && usage->operands)
        offer_choices(cursor->typed, usage->operands);
    else if (at_first_operand && strstr(usage->synopsis, "POD"))
        offer_objects(&request, "pods");
    else if (cursor->in_flags)
        offer_flags(&request);
    return PL_FALLBACK_NOTHING;
}
