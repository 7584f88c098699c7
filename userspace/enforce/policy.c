#include "enforce/policy.h"

#include "base/text.h"

#define CRITICAL_PRIORITY 2000000000

const char *pl_mode_name(enum pl_mode mode)
{
    static const char *const names[] = {
        [PL_MODE_ENFORCE] = "enforce", [PL_MODE_OBSERVE] = "observe", [PL_MODE_EXEMPT] = "exempt",
        [PL_MODE_OFF] = "off",         [PL_MODE_UNKNOWN] = "unknown",
    };
    return names[mode];
}

static const char *label(const pl_json *object, const char *key)
{
    return pl_json_string(pl_json_member(pl_json_at(object, "metadata.labels"), key), "");
}

/* Whoever mistypes a label meant something by it, so it reads as the choice that kills less. */
struct pl_labels pl_labels_of(const pl_json *object)
{
    const char *mode = label(object, PL_MODE_LABEL);
    const char *blockers = label(object, PL_BLOCKERS_LABEL);
    struct pl_labels labels = { .honor_blockers = blockers && !pl_text_equal(blockers, "ignore") };

    labels.blockers_mistyped = labels.honor_blockers && !pl_text_equal(blockers, "honor");
    if (pl_text_equal(mode, "enforce"))
        labels.mode = PL_LABEL_ENFORCE;
    else if (pl_text_equal(mode, "observe"))
        labels.mode = PL_LABEL_OBSERVE;
    else if (mode)
        labels.mode = PL_LABEL_MISTYPED;
    return labels;
}

void pl_node_policy_update(struct pl_node_policy *node, const pl_json *object)
{
    const pl_json *storage = pl_json_at(object, "status.allocatable.ephemeral-storage");

    node->known = object;
    node->isolation = storage;
    node->labels = pl_labels_of(object);
}

static struct pl_policy choose_mode(const struct pl_node_policy *node,
                                    const struct pl_labels *namespace)
{
    if (!node->known)
        return (struct pl_policy){ .mode = PL_MODE_UNKNOWN,
                                   .reason = "the Node has not been read yet" };
    if (!node->isolation && !node->enforce_without_isolation)
        return (struct pl_policy){ .mode = PL_MODE_OFF,
                                   .reason = "the node has no ephemeral-storage allocatable" };
    if (node->awaits_kubelet)
        return (struct pl_policy){ .mode = PL_MODE_UNKNOWN,
                                   .reason = "the kubelet has not been asked yet" };
    if (node->kubelet_lacks_isolation && !node->enforce_without_isolation)
        return (struct pl_policy){ .mode = PL_MODE_OFF,
                                   .reason = "the kubelet has localStorageCapacityIsolation off" };
    if (!namespace)
        return (struct pl_policy){ .mode = PL_MODE_UNKNOWN,
                                   .reason = "the namespace has not been read yet" };
    if (node->labels.mode == PL_LABEL_MISTYPED || namespace->mode == PL_LABEL_MISTYPED)
        return (struct pl_policy){ .mode = PL_MODE_OBSERVE,
                                   .reason =
                                       "a " PL_MODE_LABEL " label is neither enforce nor observe" };
    if (node->labels.mode == PL_LABEL_OBSERVE)
        return (struct pl_policy){ .mode = PL_MODE_OBSERVE, .reason = "the node's label" };
    if (namespace->mode == PL_LABEL_OBSERVE)
        return (struct pl_policy){ .mode = PL_MODE_OBSERVE, .reason = "the namespace's label" };
    if (namespace->mode == PL_LABEL_ENFORCE)
        return (struct pl_policy){ .mode = PL_MODE_ENFORCE, .reason = "the namespace's label" };
    if (node->labels.mode == PL_LABEL_ENFORCE)
        return (struct pl_policy){ .mode = PL_MODE_ENFORCE, .reason = "the node's label" };
    return (struct pl_policy){ .mode = node->default_mode, .reason = "the agent's --mode" };
}

enum pl_mode pl_node_mode(const struct pl_node_policy *node)
{
    return choose_mode(node, &(struct pl_labels){ 0 }).mode;
}

static const char *exemption(const struct pl_pod *pod, const struct pl_node_policy *node)
{
    if (pod->is_static)
        return "it is a static pod";
    if (pod->priority >= CRITICAL_PRIORITY)
        return "it has a critical priority";
    if (pl_text_equal(pod->uid, node->own_pod_uid))
        return "it is the agent's own pod";
    return NULL;
}

struct pl_policy pl_policy_of(const struct pl_facts *facts)
{
    const char *exempt = exemption(facts->pod, facts->node);
    if (exempt)
        return (struct pl_policy){ .mode = PL_MODE_EXEMPT, .reason = exempt };

    struct pl_policy policy = choose_mode(facts->node, facts->namespace);
    if (policy.mode > PL_MODE_OBSERVE || !facts->namespace->honor_blockers)
        return policy;
    if (!facts->budgets)
        return (struct pl_policy){
            .mode = PL_MODE_UNKNOWN,
            .reason = "the namespace's PodDisruptionBudgets have not been read yet"
        };
    policy.blocker = pl_blocker(facts->pod, facts->budgets, facts->now_ns);
    return policy;
}
