#include "extender/leadership.h"

#include "base/text.h"

void pl_leadership_observe(struct pl_leadership *leadership, const char *holder, int64_t now_ns)
{
    leadership->is_leader = pl_text_after(pl_text_after(holder, leadership->host_name), "_");
    if (!leadership->is_leader)
        leadership->binds_from_ns = now_ns + PL_HANDOVER_NS;
}

bool pl_leadership_may_bind(const struct pl_leadership *leadership, int64_t now_ns)
{
    return !leadership->host_name || (leadership->is_leader && now_ns >= leadership->binds_from_ns);
}
