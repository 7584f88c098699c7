/* Which of a pod's scopes count against which of its limits. */
#pragma once

#include "api/limit.h"
#include "api/scope.h"

enum pl_count {
    PL_COUNT_HELD, /* the kubelet's figure, unlinked files, termination logs and sandboxes' files */
    PL_COUNT_KUBELET, /* the kubelet's figure alone */
};

struct pl_counting {
    enum pl_count count;
    bool image_volumes;
};

enum pl_share {
    PL_SHARE_NONE,
    PL_SHARE_LINKED, /* its files that have a name */
    PL_SHARE_ALL,
};

bool pl_scope_is_of_container(const struct pl_scope_info *scope);
/* How much of a scope counts towards the limit with this cause and subject. */
enum pl_share pl_scope_share(const struct pl_scope_info *scope, enum pl_cause cause,
                             const char *subject, struct pl_counting counting);
