#include "enforce/counting.h"

#include "base/text.h"

bool pl_scope_is_of_container(const struct pl_scope_info *scope)
{
    return scope->kind == PL_SCOPE_LAYER || scope->kind == PL_SCOPE_TERMINATION_LOG ||
           scope->kind == PL_SCOPE_IMAGE_VOLUME || (scope->kind == PL_SCOPE_LOGS && *scope->name);
}

static bool is_in_pod_total(const struct pl_scope_info *scope, struct pl_counting counting)
{
    if (scope->exited || scope->kind == PL_SCOPE_MEMORY_DIR)
        return false;
    if (scope->kind == PL_SCOPE_TERMINATION_LOG || scope->kind == PL_SCOPE_SANDBOX_FILES)
        return counting.count == PL_COUNT_HELD;
    if (scope->kind == PL_SCOPE_IMAGE_VOLUME)
        return counting.count == PL_COUNT_HELD && counting.image_volumes;
    return true;
}

static bool is_counted(const struct pl_scope_info *scope, enum pl_cause cause, const char *subject,
                       struct pl_counting counting)
{
    if (cause == PL_CAUSE_EMPTY_DIR)
        return (scope->kind == PL_SCOPE_EMPTY_DIR || scope->kind == PL_SCOPE_MEMORY_DIR) &&
               pl_text_equal(scope->name, subject);
    if (cause != PL_CAUSE_CONTAINER)
        return is_in_pod_total(scope, counting);
    if (scope->on_image_disk && counting.count == PL_COUNT_KUBELET)
        return false;
    return pl_scope_is_of_container(scope) && pl_text_equal(scope->name, subject) &&
           is_in_pod_total(scope, counting);
}

enum pl_share pl_scope_share(const struct pl_scope_info *scope, enum pl_cause cause,
                             const char *subject, struct pl_counting counting)
{
    if (!is_counted(scope, cause, subject, counting))
        return PL_SHARE_NONE;
    /* A rotated log that is unlinked and still open is held by a shipper, not by the pod. */
    if (counting.count == PL_COUNT_KUBELET || scope->kind == PL_SCOPE_LOGS)
        return PL_SHARE_LINKED;
    return PL_SHARE_ALL;
}
