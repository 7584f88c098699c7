#include "node/gaps.h"

#include <stdarg.h>

#include "base/array.h"
#include "base/text.h"

#define MAX_CAUSE_BYTES 300

static void gap_done(struct pl_gap *gap)
{
    free(gap->namespace);
    free(gap->pod);
    free(gap->cause);
}

int pl_gaps_add(struct pl_gaps *gaps, enum pl_gap_kind kind, const char *namespace, const char *pod,
                const char *format, ...)
{
    struct pl_gap gap = { .kind = kind };
    char cause[MAX_CAUSE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    gap.cause = pl_text_printable(cause);
    bool is_whole = gap.cause && pl_text_assign(&gap.namespace, namespace) == 0 &&
                    pl_text_assign(&gap.pod, pod) == 0;
    struct pl_gap *slot = is_whole ? PL_APPEND(gaps->items, gaps->count) : NULL;
    if (!slot) {
        gap_done(&gap);
        return -ENOMEM;
    }
    *slot = gap;
    return 0;
}

void pl_gaps_done(struct pl_gaps *gaps)
{
    for (size_t i = 0; i < gaps->count; i++)
        gap_done(&gaps->items[i]);
    free(gaps->items);
    *gaps = (struct pl_gaps){ 0 };
}

size_t pl_gaps_count(const struct pl_gaps *gaps, enum pl_gap_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < gaps->count; i++)
        count += gaps->items[i].kind == kind;
    return count;
}

const char *pl_gap_kind_name(enum pl_gap_kind kind)
{
    static const char *const names[PL_GAP_KIND_COUNT] = {
        [PL_GAP_KUBELET_UNKNOWN] = "kubeletUnknown",
        [PL_GAP_UNSTOPPABLE] = "unstoppable",
        [PL_GAP_UNMEASURED] = "unmeasured",
        [PL_GAP_UNFENCED] = "unfenced",
        [PL_GAP_UNREFUSED] = "unrefused",
    };
    return names[kind];
}

static void add_gap(struct pl_json_builder *json, const struct pl_gap *gap)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "kind", pl_gap_kind_name(gap->kind));
    pl_json_add_string(json, "namespace", gap->namespace);
    pl_json_add_string(json, "pod", gap->pod);
    pl_json_add_string(json, "cause", gap->cause);
    pl_json_close(json);
}

void pl_gaps_add_json(struct pl_json_builder *json, const struct pl_gaps *gaps)
{
    size_t listed = 0;

    if (gaps->count == 0)
        return;
    pl_json_add_integer(json, "gapCount", (int64_t)gaps->count);
    pl_json_open_array(json, "gaps");
    for (enum pl_gap_kind kind = 0; kind < PL_GAP_KIND_COUNT; kind++)
        for (size_t i = 0; i < gaps->count; i++)
            if (gaps->items[i].kind == kind && listed++ < PL_GAPS_LISTED)
                add_gap(json, &gaps->items[i]);
    pl_json_close(json);
}
