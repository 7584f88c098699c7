#include "enforce/policy.h"

#include <strings.h>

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

static enum pl_on_limit on_limit_of(const char *text)
{
    if (!text)
        return PL_ON_LIMIT_UNSET;
    if (strcasecmp(text, "evict") == 0)
        return PL_ON_LIMIT_EVICT;
    return strcasecmp(text, "refuse") == 0 ? PL_ON_LIMIT_REFUSE : PL_ON_LIMIT_MISTYPED;
}

/* Whoever mistypes a label meant something by it, so it reads as the choice that kills less. */
struct pl_labels pl_labels_of(const pl_json *object)
{
    const char *mode = label(object, PL_MODE_LABEL);
    const char *blockers = label(object, PL_BLOCKERS_LABEL);
    struct pl_labels labels = { .honor_blockers = blockers && !pl_text_equal(blockers, "ignore") };

    labels.on_limit = on_limit_of(label(object, PL_ON_LIMIT_KEY));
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

static bool asks_for_errno(const struct pl_pod *pod, const char *name)
{
    return strcasecmp(pl_pod_annotation(pod, PL_ERRNO_ANNOTATION) ?: "EDQUOT", name) == 0;
}

/* A pod may choose for itself, since either way it is held to its limit. */
static int refusal_error(const struct pl_facts *facts)
{
    enum pl_on_limit choice =
        on_limit_of(pl_pod_annotation(facts->pod, PL_ON_LIMIT_KEY)) ?: facts->namespace->on_limit;

    if (choice == PL_ON_LIMIT_UNSET ? !facts->node->refuses_by_default
                                    : choice == PL_ON_LIMIT_EVICT)
        return 0;
    return asks_for_errno(facts->pod, "ENOSPC") ? ENOSPC : EDQUOT;
}

const char *pl_refusal_typo(const struct pl_pod *pod)
{
    if (on_limit_of(pl_pod_annotation(pod, PL_ON_LIMIT_KEY)) == PL_ON_LIMIT_MISTYPED)
        return "The annotation " PL_ON_LIMIT_KEY " must be evict or refuse. It is taken as refuse.";
    if (!asks_for_errno(pod, "EDQUOT") && !asks_for_errno(pod, "ENOSPC"))
        return "The annotation " PL_ERRNO_ANNOTATION
               " must be EDQUOT or ENOSPC. It is taken as EDQUOT.";
    return NULL;
}

struct pl_policy pl_policy_of(const struct pl_facts *facts)
{
    const char *exempt = exemption(facts->pod, facts->node);
    if (exempt)
        return (struct pl_policy){ .mode = PL_MODE_EXEMPT, .reason = exempt };

    struct pl_policy policy = choose_mode(facts->node, facts->namespace);
    if (policy.mode == PL_MODE_ENFORCE)
        policy.refusal_error = refusal_error(facts);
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
