#include "fit/placement.h"

#include <string.h>

#include "base/text.h"
#include "fit/trial.h"
#include "kube/selector.h"

#define CORDON_TAINT "node.kubernetes.io/unschedulable"

/* ---- Nodes that an affinity names, which the scheduler picks out before any filter ---- */

static bool is_name_list(const pl_json *field)
{
    return pl_json_string_is(field, "operator", "In");
}

/* The first of the term's lists of names, or NULL. */
static const pl_json *listed_names(const pl_json *term)
{
    PL_JSON_FOREACH (field, pl_json_at(term, "matchFields"))
        if (is_name_list(field))
            return pl_json_at(field, "values");
    return NULL;
}

static bool term_names(const pl_json *term, const char *name)
{
    PL_JSON_FOREACH (field, pl_json_at(term, "matchFields"))
        if (is_name_list(field) && !pl_values_include(pl_json_at(field, "values"), name))
            return false;
    return true;
}

static const pl_json *terms_of(const struct pl_fit_placement *placement)
{
    return pl_json_at(placement->affinity, "nodeSelectorTerms");
}

static bool is_named(const struct pl_fit_placement *placement, const char *name)
{
    PL_JSON_FOREACH (term, terms_of(placement))
        if (term_names(term, name))
            return true;
    return false;
}

bool pl_fit_placement_conflicts(const struct pl_fit_placement *placement)
{
    PL_JSON_FOREACH (term, terms_of(placement))
        PL_JSON_FOREACH (name, listed_names(term))
            if (term_names(term, pl_json_string(name, "")))
                return false;
    return placement->names_its_nodes;
}

struct pl_fit_placement pl_fit_placement_of(const pl_json *spec, bool exists)
{
    const char *node_name = pl_json_string_or(spec, "nodeName", "");
    struct pl_fit_placement placement = {
        .node_name = *node_name && !exists ? node_name : NULL,
        .node_selector = pl_json_at(spec, "nodeSelector"),
        .affinity = pl_json_at(
            spec, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"),
        .tolerations = pl_json_at(spec, "tolerations"),
    };
    placement.names_its_nodes = pl_json_first(terms_of(&placement)) != NULL;
    PL_JSON_FOREACH (term, terms_of(&placement))
        placement.names_its_nodes &= listed_names(term) != NULL;
    return placement;
}

/* ---- Taints ---- */

struct taint {
    const char *key;
    const char *value;
    const char *effect;
};

/* An empty field of a toleration matches anything. */
static bool covers(const pl_json *toleration, const char *field, const char *actual)
{
    const char *wanted = pl_json_string_or(toleration, field, "");
    return !*wanted || strcmp(wanted, actual) == 0;
}

static bool is_tolerated(struct taint taint, const pl_json *tolerations)
{
    PL_JSON_FOREACH (toleration, tolerations) {
        if (!covers(toleration, "key", taint.key) || !covers(toleration, "effect", taint.effect))
            continue;
        if (pl_json_string_is(toleration, "operator", "Exists") ||
            (covers(toleration, "operator", "Equal") &&
             strcmp(pl_json_string_or(toleration, "value", ""), taint.value) == 0))
            return true;
    }
    return false;
}

/* A pod with nodeName meets only the kubelet, which heeds NoExecute alone. */
static const char *untolerated_taint(const struct pl_fit_placement *placement,
                                     const pl_json *taints)
{
    PL_JSON_FOREACH (entry, taints) {
        struct taint taint = { pl_json_string_or(entry, "key", ""),
                               pl_json_string_or(entry, "value", ""),
                               pl_json_string_or(entry, "effect", "") };
        bool repels = strcmp(taint.effect, "NoExecute") == 0 ||
                      (strcmp(taint.effect, "NoSchedule") == 0 && !placement->node_name);
        if (repels && !is_tolerated(taint, placement->tolerations))
            return taint.key;
    }
    return NULL;
}

void pl_fit_check_placement(struct pl_fit_trial *trial)
{
    const struct pl_fit_placement *placement = &trial->demand->placement;
    const struct pl_fit_node *node = trial->node;
    const struct taint cordon = { CORDON_TAINT, "", "NoSchedule" };
    const char *taint = untolerated_taint(placement, node->facts.taints);

    if (placement->node_name && strcmp(placement->node_name, node->name) != 0)
        pl_fit_refuse_outright(trial, PL_FIT_NODE_NAME, placement->node_name);
    else if (placement->names_its_nodes && !is_named(placement, node->name))
        pl_fit_refuse_outright(trial, PL_FIT_NOT_NAMED, NULL);
    else if (node->facts.cordoned && !placement->node_name &&
             !is_tolerated(cordon, placement->tolerations))
        pl_fit_refuse_outright(trial, PL_FIT_CORDONED, NULL);
    else if (taint)
        pl_fit_refuse_outright(trial, PL_FIT_TAINTED, taint);
    else if (placement->node_selector &&
             !pl_labels_include(node->facts.labels, placement->node_selector))
        pl_fit_refuse_outright(trial, PL_FIT_NODE_AFFINITY, "nodeSelector");
    else if (placement->affinity &&
             !pl_node_selector_matches(placement->affinity, node->name, node->facts.labels))
        pl_fit_refuse_outright(trial, PL_FIT_NODE_AFFINITY, "nodeAffinity");
}
