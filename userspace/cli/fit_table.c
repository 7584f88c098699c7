#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/fit_output.h"
#include "cli/stuck_claims.h"
#include "fit/reason.h"

#define HEADROOM_WIDTH 17

struct layout {
    int name_width;
    bool measured;
};

/* Returns the columns taken. */
static int print_cells(struct layout layout, const char *name, const char *fits, const char *score,
                       const char *headroom, const char *report, bool padded)
{
    int width = printf("%-*s  %-4s  %5s", layout.name_width, name, fits, score);
    if (layout.measured)
        width += printf("  %-*s  %-*s", HEADROOM_WIDTH, headroom, padded ? 7 : 0, report);
    return width;
}

static char *describe_headroom(const struct pl_fit_rank *rank)
{
    const struct pl_fit_disks *disks = pl_fit_disks(rank->node, rank->freshness);
    if (disks->count == 0)
        return strdup("unknown");
    struct pl_quantity_text first = pl_size_format(pl_fit_headroom(&disks->items[0]));
    if (disks->count == 1)
        return strdup(first.text);
    return pl_text_format("%s / %s", first.text,
                          pl_size_format(pl_fit_headroom(&disks->items[1])).text);
}

static int print_refusal(const struct pl_fit_refusal *refusal, int indent)
{
    PL_AUTO(pl_freep) char *reason = pl_text_printable(refusal->reason);
    PL_AUTO(pl_freep) char *figures = pl_text_printable(refusal->figures);
    if (!reason || !figures)
        return -ENOMEM;
    printf("%*s  %s", indent, "", reason);
    if (*figures)
        printf(" (%s)", figures);
    printf("%s\n", refusal->finding.unresolvable ? " [unresolvable]" : "");
    return 0;
}

static int print_rank(struct layout layout, const struct pl_fit_rank *rank)
{
    PL_AUTO(pl_freep) char *name = pl_text_printable(rank->node->name);
    PL_AUTO(pl_freep) char *headroom = describe_headroom(rank);
    char score[24] = "-";
    if (!name || !headroom)
        return -ENOMEM;
    if (rank->fits)
        snprintf(score, sizeof(score), "%" PRId64, rank->score);

    int width = print_cells(layout, name, rank->fits ? "yes" : "no", score, headroom,
                            pl_fit_freshness_name(rank->freshness), !rank->fits);
    if (rank->fits)
        putchar('\n');
    for (size_t i = 0; i < rank->refusal_count; i++)
        if (print_refusal(&rank->refusals[i], i == 0 ? 0 : width) < 0)
            return -ENOMEM;
    return 0;
}

static void print_report_note(const struct pl_fit_answer *answer)
{
    size_t counts[PL_FIT_FRESHNESS_COUNT] = { 0 };
    for (size_t i = 0; i < answer->ranking->count; i++)
        counts[answer->ranking->ranks[i].freshness]++;
    if (counts[PL_FIT_FRESH] == answer->ranking->count)
        return;

    printf("Reports: %zu stale, %zu missing. %s\n", counts[PL_FIT_STALE], counts[PL_FIT_MISSING],
           answer->demand->policy->on_stale == PL_FIT_REFUSE
               ? "Those nodes take no pod that needs disk or attach slots."
               : "The node's allocatable stands in for them.");
    if (answer->from_file && counts[PL_FIT_STALE] > 0)
        puts("To judge a saved cluster as it was, pass --stale-after with more than its age.");
}

static int print_summary(const struct pl_fit_answer *answer, bool measured)
{
    int64_t need = answer->demand->need_bytes[PL_ROLE_NODEFS | PL_ROLE_IMAGEFS];
    PL_AUTO(pl_freep) char *label = pl_text_printable(answer->manifest->label);
    if (!label)
        return -ENOMEM;
    printf("\n%s fits on %zu of %zu nodes.", label, answer->ranking->fit_count,
           answer->ranking->count);
    if (measured && need > 0)
        printf(" It needs %s of disk.", pl_size_format(need).text);
    putchar('\n');
    if (measured)
        print_report_note(answer);
    if (pl_print_stuck_claims(answer->stuck) < 0)
        return -ENOMEM;

    for (const char *const *item = answer->unchecked.items; *item; item++)
        printf("%s%s", item == answer->unchecked.items ? "Not checked: " : ", ", *item);
    puts(".");
    return 0;
}

int pl_fit_print_table(const struct pl_fit_answer *answer)
{
    const struct pl_fit_ranking *ranking = answer->ranking;
    struct layout layout = { sizeof("NODE") - 1,
                             answer->demand->policy->layers != PL_FIT_UPSTREAM_ONLY };
    for (size_t i = 0; i < ranking->count; i++)
        layout.name_width =
            (int)pl_max(layout.name_width, (int64_t)strnlen(ranking->ranks[i].node->name, 253));

    print_cells(layout, "NODE", "FITS", "SCORE", "HEADROOM", "REPORT", true);
    puts("  REASON");
    for (size_t i = 0; i < ranking->count; i++)
        if (print_rank(layout, &ranking->ranks[i]) < 0)
            return -ENOMEM;
    return print_summary(answer, layout.measured);
}
