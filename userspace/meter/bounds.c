#include "meter/bounds.h"

#include "base/number.h"

static struct pl_amount larger(struct pl_amount a, struct pl_amount b)
{
    return (struct pl_amount){ pl_max(a.bytes, b.bytes), pl_max(a.inodes, b.inodes) };
}

static struct pl_amount sum_of(struct pl_amount a, struct pl_amount b)
{
    return (struct pl_amount){ a.bytes + b.bytes, a.inodes + b.inodes };
}

/* The probes of a walked scope, if it has any, know only its large files. They carry the rest as
 * unexplained. */
static struct pl_bounds of_walked(const struct pl_counted *counted, const struct pl_proven *proven,
                                  bool linked_only)
{
    struct pl_bounds bounds = { .certain_now = counted->certain,
                                .shown_unlinked_bytes = linked_only ? 0 : proven->unlinked_bytes };
    bounds.proven =
        (struct pl_amount){ proven->linked_bytes + bounds.shown_unlinked_bytes, proven->inodes };
    bounds.shown = larger(bounds.proven, counted->certain);
    bounds.possible = larger(sum_of(bounds.proven, proven->in_doubt), bounds.shown);
    bounds.possible.bytes =
        pl_max(bounds.possible.bytes, counted->certain.bytes + counted->unexplained_bytes +
                                          (linked_only ? 0 : counted->unlinked_bytes));
    return bounds;
}

/* What the probes have seen freed since the proof no longer counts. */
static struct pl_bounds of_counted(const struct pl_counted *counted, const struct pl_proven *proven,
                                   bool linked_only)
{
    int64_t unlinked = linked_only ? 0 : counted->unlinked_bytes;
    int64_t linked_at_most = counted->linked_bytes + counted->unexplained_bytes;
    int64_t proven_linked = pl_min(proven->linked_bytes, linked_at_most);

    struct pl_bounds bounds = {
        .certain_now = counted->certain,
        .proven = { proven_linked + pl_min(proven->unlinked_bytes, unlinked),
                    pl_min(proven->inodes, counted->inodes) },
        .shown = { pl_max(counted->linked_bytes, proven_linked) + unlinked, counted->inodes },
        .possible = { linked_at_most + unlinked, counted->inodes },
        .shown_unlinked_bytes = unlinked,
    };
    /* The counters are read one by one while they change. */
    bounds.shown = larger(bounds.shown, bounds.certain_now);
    bounds.possible = larger(bounds.possible, bounds.shown);
    return bounds;
}

struct pl_bounds pl_bounds_of(const struct pl_counted *counted, const struct pl_proven *proven,
                              bool is_walked, bool linked_only)
{
    return (is_walked ? of_walked : of_counted)(counted, proven, linked_only);
}

void pl_bounds_add(struct pl_bounds *sum, const struct pl_bounds *more)
{
    sum->certain_now = sum_of(sum->certain_now, more->certain_now);
    sum->proven = sum_of(sum->proven, more->proven);
    sum->shown = sum_of(sum->shown, more->shown);
    sum->possible = sum_of(sum->possible, more->possible);
    sum->shown_unlinked_bytes += more->shown_unlinked_bytes;
}

struct pl_amount pl_bounds_certain(const struct pl_bounds *bounds)
{
    return larger(bounds->certain_now, bounds->proven);
}
