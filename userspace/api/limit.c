#include "api/limit.h"

const char *pl_cause_name(enum pl_cause cause)
{
    static const char *const names[PL_CAUSE_COUNT] = {
        [PL_CAUSE_EMPTY_DIR] = "emptyDir",   [PL_CAUSE_POD] = "pod",
        [PL_CAUSE_CONTAINER] = "container",  [PL_CAUSE_INODES] = "inodes",
        [PL_CAUSE_NODE_BYTES] = "nodeBytes", [PL_CAUSE_NODE_INODES] = "nodeInodes",
    };
    return names[cause];
}

void pl_limit_add_json(struct pl_json_builder *json, const struct pl_limit *limit)
{
    pl_json_add_string(json, "cause", pl_cause_name(limit->cause));
    pl_json_add_string(json, "subject", limit->subject);
    pl_json_add_integer(json, "limit", limit->value);
    pl_json_add_string(json, "derivation", limit->derivation);
}
