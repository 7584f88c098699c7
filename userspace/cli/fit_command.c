#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/yaml.h"
#include "cli/command.h"
#include "cli/fit_input.h"
#include "cli/fit_output.h"
#include "cli/flags.h"

#define MANIFEST_MAX_BYTES (32 * PL_MIB)
#define EXIT_NO_FIT 1

enum {
    OUTPUT_TABLE,
    OUTPUT_JSON
};

struct fit {
    const char *pod_path;
    const char *cluster_path;
    struct pl_kube_choice kube_choice;
    struct pl_fit_manifest_choice choice;
    struct pl_fit_policy policy;
    struct pl_fit_scoring scoring;
    const char *resources, *balanced, *shape;
    int output;

    struct pl_kube *kube;
    pl_json *documents;
    struct pl_fit_cluster cluster;
    struct pl_fit_manifest manifest;
    struct pl_error error;
};

static void fit_done(struct fit *fit)
{
    pl_fit_manifest_done(&fit->manifest);
    pl_fit_cluster_done(&fit->cluster);
    pl_json_free(fit->documents);
    pl_kube_freep(&fit->kube);
    pl_table_clear(&fit->policy.ignored_resources, NULL);
    pl_table_clear(&fit->policy.ignored_groups, NULL);
}

/* If the last one won, the objects in the others would be left out without a word. */
static const char *name_file(const char *value, void *context)
{
    const char **path = context;
    if (*path)
        return "only one file is read; join them with a --- line between them";
    *path = value;
    return NULL;
}

static const char *add_to_set(struct pl_table *set, const char *value)
{
    return pl_table_get(set, value) || pl_table_add(set, value, set) ? NULL : "out of memory";
}

static const char *ignore_resource(const char *value, void *set)
{
    return pl_resource_is_extended(value)
               ? add_to_set(set, value)
               : "only an extended resource, such as example.com/gpu, can be ignored";
}

static const char *ignore_group(const char *value, void *set)
{
    return strchr(value, '/') ? "a group is the part before the slash, such as example.com"
                              : add_to_set(set, value);
}

static int parse_flags(struct fit *fit, int argc, char **argv)
{
    static const char *const outputs[] = { "table", "json", NULL };
    static const struct pl_usage_text usage = {
        .synopsis = "fit --pod FILE [--cluster FILE] [FLAGS]",
        .description = "Shows the nodes that a pod fits, and why it does not fit the others.\n"
                       "Exits 0 if it fits some node, and 1 if it fits none.",
        .examples = "plimsoll fit --pod deployment.yaml\n"
                    "kubectl get pod web-0 -o yaml | plimsoll fit --pod -\n"
                    "plimsoll fit --pod job.yaml --cluster saved.yaml --upstream -o json\n",
    };
    bool upstream = false, sidecars = true;
    // clang-format off
    const struct pl_flag flags[] = {
        { "pod", 'f', "FILE", "A Pod or a workload, in YAML or JSON; - for standard input",
          .each = name_file, .context = &fit->pod_path },
        { "cluster", 0, "FILE", "Objects that kubectl saved, in place of the live cluster",
          .each = name_file, .context = &fit->cluster_path },
        { "name", 0, "[KIND/]NAME", "The workload to try, if the file holds several",
          .text = &fit->choice.name },
        { "namespace", 'n', "NAME", "The namespace, if the manifest names none",
          .text = &fit->choice.namespace },
        { "upstream", 0, NULL, "Give kube-scheduler's verdict alone, without the reports",
          .boolean = &upstream },
        { "output", 'o', NULL, "How to print the result", .choice = &fit->output, .choices = outputs },
        PL_FIT_STALE_FLAGS(&fit->policy),
        { "strategy", 0, NULL, "How NodeResourcesFit scores (default: LeastAllocated)",
          .choice = &fit->scoring.strategy, .choices = pl_fit_strategy_names },
        { "score-resources", 0, "LIST", "What it scores, with weights (default: cpu=1,memory=1)",
          .text = &fit->resources },
        { "shape", 0, "POINTS", "The shape of RequestedToCapacityRatio (default: 0:0,100:10)",
          .text = &fit->shape },
        { "balance-resources", 0, "LIST", "What BalancedAllocation scores (default: cpu,memory)",
          .text = &fit->balanced },
        { "ignore-resource", 0, "NAME", "An extended resource not to check; may be repeated",
          .each = ignore_resource, .context = &fit->policy.ignored_resources },
        { "ignore-resource-group", 0, "DOMAIN", "The same for all the resources of a domain",
          .each = ignore_group, .context = &fit->policy.ignored_groups },
        { "sidecars", 0, NULL, "The SidecarContainers gate; --sidecars=false turns it off",
          .boolean = &sidecars },
        PL_KUBE_FLAGS(&fit->kube_choice),
    };
    // clang-format on
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    if (argc > 1)
        return pl_usage_error("unexpected argument \"%s\"; name the manifest with --pod", argv[1]);
    if (!fit->pod_path)
        return pl_usage_error("--pod FILE is required");
    if (fit->cluster_path && strcmp(fit->cluster_path, "-") == 0 && strcmp(fit->pod_path, "-") == 0)
        return pl_usage_error("only one of --pod and --cluster can read standard input");
    if (fit->shape && fit->scoring.strategy != PL_FIT_REQUESTED_TO_CAPACITY_RATIO)
        return pl_usage_error("--shape needs --strategy RequestedToCapacityRatio");
    fit->policy.layers = upstream ? PL_FIT_UPSTREAM_ONLY : PL_FIT_BOTH_LAYERS;
    fit->policy.no_sidecars = !sidecars;
    return PL_FLAGS_PARSED;
}

static int read_scoring(struct fit *fit)
{
    struct pl_table *names = &fit->cluster.names;
    struct pl_error *error = &fit->error;
    if (fit->resources &&
        pl_fit_weights_parse(names, fit->resources, &fit->scoring.resources, error) < 0)
        return pl_fail(error, -EINVAL, "--score-resources: %s", error->text);
    if (fit->balanced &&
        pl_fit_weights_parse(names, fit->balanced, &fit->scoring.balanced, error) < 0)
        return pl_fail(error, -EINVAL, "--balance-resources: %s", error->text);
    if (fit->shape && pl_fit_shape_parse(fit->shape, &fit->scoring.shape, error) < 0)
        return pl_fail(error, -EINVAL, "--shape: %s", error->text);
    return 0;
}

static int read_manifest(struct fit *fit)
{
    int r = pl_fit_read_file(fit->pod_path, MANIFEST_MAX_BYTES, &fit->documents, &fit->error);
    if (r == 0 && !fit->cluster_path)
        r = pl_kube_open(NULL, &fit->kube_choice, &fit->kube, &fit->error);
    if (r < 0)
        return r;
    if (fit->kube && !fit->choice.namespace)
        fit->choice.namespace = pl_kube_namespace(fit->kube);
    r = pl_fit_manifest_read(fit->documents, &fit->choice, &fit->cluster.names, &fit->manifest,
                             &fit->error);
    pl_slips_warn(&fit->manifest.slips, pl_fit_file_name(fit->pod_path));
    return r < 0 ? pl_fit_file_fail(fit->pod_path, r, &fit->error) : 0;
}

static bool has_nodes(const struct pl_fit_cluster *cluster)
{
    for (size_t i = 0; i < cluster->place_count; i++)
        if (cluster->places[i].node && cluster->places[i].node->exists)
            return true;
    return false;
}

static int read_saved_cluster(struct fit *fit)
{
    PL_AUTO(pl_json_freep) pl_json *documents = NULL;
    int r = pl_fit_read_file(fit->cluster_path, PL_YAML_MAX_BYTES, &documents, &fit->error);
    if (r < 0)
        return r;
    r = pl_fit_documents_load(documents, &fit->cluster, &fit->error);
    if (r == 0 && !has_nodes(&fit->cluster))
        r = pl_fail(&fit->error, -EINVAL,
                    "holds no Node; save one with: kubectl get -A -o yaml nodes,pods,pvc,pv,sc,"
                    "csinodes,csidrivers,csistoragecapacities,volumeattachments,nodestoragereports,"
                    "workloadstoragehistories");
    if (r < 0)
        return pl_fit_file_fail(fit->cluster_path, r, &fit->error);

    fit->cluster.capacity_is_unknown = pl_table_count(&fit->cluster.capacities) == 0;
    const char *absent = pl_fit_cluster_absent_node(&fit->cluster);
    if (absent)
        pl_warn("not counting the pods on nodes that the saved cluster lacks, such as \"%s\"",
                absent);
    return 0;
}

/* Asks for no more than this pod's verdict needs, and so for no more rights. */
static int read_live_cluster(struct fit *fit)
{
    unsigned topics = 1U << PL_FIT_ABOUT_RESOURCES;
    if (fit->manifest.pod.mount_count > 0)
        topics |= 1U << PL_FIT_ABOUT_VOLUMES | 1U << PL_FIT_ABOUT_CAPACITY;
    if (fit->policy.layers != PL_FIT_UPSTREAM_ONLY)
        topics |= 1U << PL_FIT_ABOUT_REPORTS | 1U << PL_FIT_ABOUT_HISTORY;
    return pl_fit_read_live(fit->kube, topics, &fit->cluster, &fit->error);
}

static int read_inputs(struct fit *fit)
{
    int r = read_scoring(fit);
    if (r == 0)
        r = read_manifest(fit);
    if (r == 0)
        r = fit->cluster_path ? read_saved_cluster(fit) : read_live_cluster(fit);
    if (r < 0)
        return r;
    r = pl_fit_manifest_apply(&fit->manifest, fit->documents, &fit->cluster, &fit->error);
    return r < 0 ? pl_fit_file_fail(fit->pod_path, r, &fit->error) : 0;
}

/* Returns whether the pod fits anywhere. */
static int answer(struct fit *fit)
{
    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    PL_AUTO(pl_fit_ranking_done) struct pl_fit_ranking ranking = { 0 };
    PL_AUTO(pl_fit_stuck_claims_done) struct pl_fit_stuck_claims stuck = { 0 };
    int64_t now_ns = pl_realtime_ns();
    int r = pl_fit_cluster_review(&fit->cluster, now_ns) ?: pl_fit_cluster_settle(&fit->cluster);
    if (r == 0)
        r = pl_fit_demand_init(&fit->cluster, &fit->manifest.pod, fit->manifest.uid, &fit->policy,
                               &demand);
    if (r == 0)
        r = pl_fit_rank_nodes(&fit->cluster, &demand, &fit->scoring, now_ns, &ranking)
                ?: pl_fit_find_stuck_claims(&fit->cluster, &demand, now_ns, &stuck);
    if (r < 0)
        return r;

    struct pl_fit_answer result = {
        .manifest = &fit->manifest,
        .demand = &demand,
        .ranking = &ranking,
        .stuck = &stuck,
        .unchecked = pl_fit_manifest_unchecked(&fit->manifest, &fit->cluster),
        .from_file = fit->cluster_path != NULL,
    };
    r = fit->output == OUTPUT_JSON ? pl_fit_print_json(&result) : pl_fit_print_table(&result);
    if (r == 0 && (fflush(stdout) != 0 || ferror(stdout)))
        r = -errno;
    return r < 0 ? r : ranking.fit_count > 0;
}

static int fit_main(int argc, char **argv)
{
    PL_AUTO(fit_done) struct fit fit = { .scoring = pl_fit_default_scoring() };
    int status = parse_flags(&fit, argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    if (read_inputs(&fit) < 0)
        return pl_usage_error("%s", fit.error.text);

    int fits = answer(&fit);
    if (fits < 0)
        return pl_usage_error("cannot give the answer: %s", strerror(-fits));
    return fits ? EXIT_SUCCESS : EXIT_NO_FIT;
}

PL_COMMAND("fit", fit_main, "Show where a pod fits, and why not elsewhere");
