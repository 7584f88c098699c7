#include "node/thresholds.h"

#include <string.h>

#include "base/quantity.h"
#include "base/setting.h"
#include "base/text.h"

static const char *const signal_names[PL_SIGNAL_COUNT] = {
    [PL_SIGNAL_NODEFS_BYTES] = "nodefs.available",
    [PL_SIGNAL_NODEFS_INODES] = "nodefs.inodesFree",
    [PL_SIGNAL_IMAGEFS_BYTES] = "imagefs.available",
    [PL_SIGNAL_IMAGEFS_INODES] = "imagefs.inodesFree",
};

static struct pl_threshold unset(const char *source)
{
    struct pl_threshold threshold = { 0 };
    snprintf(threshold.source, sizeof(threshold.source), "%s", source);
    return threshold;
}

struct pl_thresholds pl_thresholds_none(const char *source)
{
    struct pl_thresholds thresholds;

    for (int i = 0; i < PL_SIGNAL_COUNT; i++)
        thresholds.hard[i] = thresholds.soft[i] = unset(source);
    return thresholds;
}

struct pl_thresholds pl_thresholds_defaults(const char *source)
{
    static const float percents[PL_SIGNAL_COUNT] = { 10, 5, 15, 5 };
    struct pl_thresholds thresholds = pl_thresholds_none(source);

    for (int i = 0; i < PL_SIGNAL_COUNT; i++) {
        thresholds.hard[i].is_set = true;
        thresholds.hard[i].fraction = percents[i] / 100;
    }
    return thresholds;
}

static int parse_value(const char *text, const char *source, struct pl_threshold *ret,
                       struct pl_error *error)
{
    struct pl_threshold threshold = unset(source);

    if (pl_text_ends_with(text, "%")) {
        char *end;
        float percent = strtof(text, &end);
        if (end == text || *end != '%' || !(percent >= 0 && percent <= 100))
            return pl_fail(error, -EINVAL, "\"%s\" is not a percentage from 0 to 100", text);
        /* To the kubelet, 100% is another way to say never. */
        threshold.fraction = strcmp(text, "100%") == 0 ? 0 : percent / 100;
    } else {
        struct pl_quantity quantity;
        if (pl_quantity_parse(text, &quantity) == 0 && quantity.nanos >= 0)
            threshold.amount = pl_quantity_value(quantity);
        else /* for its message, which names the right spelling */
            return pl_size_parse(text, &threshold.amount, error) ?: -EINVAL;
    }
    threshold.is_set = true;
    *ret = threshold;
    return 0;
}

static int apply_map(struct pl_threshold set[PL_SIGNAL_COUNT], const pl_json *map,
                     const char *source, struct pl_error *error)
{
    PL_JSON_FOREACH (entry, pl_json_is_object(map) ? map : NULL) {
        for (int i = 0; i < PL_SIGNAL_COUNT; i++) {
            if (strcmp(pl_json_key(entry), signal_names[i]) != 0)
                continue;
            set[i] = unset(source);
            if (pl_json_is_null(entry))
                continue;
            const char *value = pl_json_string(entry, "");
            int r = value ? parse_value(value, source, &set[i], error)
                          : pl_fail(error, -EINVAL, "must be text; put it in quotes");
            if (r < 0)
                return pl_fail(error, r, "%s: %s", signal_names[i], error->text);
        }
    }
    return 0;
}

int pl_thresholds_apply_config(struct pl_thresholds *thresholds, const pl_json *config,
                               const char *source, struct pl_error *error)
{
    return apply_map(thresholds->hard, pl_json_member(config, "evictionHard"), source, error)
               ?: apply_map(thresholds->soft, pl_json_member(config, "evictionSoft"), source,
                            error);
}

int pl_thresholds_apply_list(struct pl_threshold set[PL_SIGNAL_COUNT], const char *list,
                             const char *source, struct pl_error *error)
{
    PL_AUTO(pl_freep) char *copy = strdup(list);
    if (!copy)
        return pl_fail(error, -ENOMEM, "%m");

    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        char *name, *value;
        if (!pl_setting_split(item, '<', &name, &value))
            continue;
        int signal = 0;
        while (signal < PL_SIGNAL_COUNT && strcmp(name, signal_names[signal]) != 0)
            signal++;
        if (signal == PL_SIGNAL_COUNT || !value)
            return pl_fail(error, -EINVAL,
                           "\"%s\" is not SIGNAL<VALUE with the signal nodefs.available, "
                           "nodefs.inodesFree, imagefs.available or imagefs.inodesFree",
                           name);
        int r = parse_value(value, source, &set[signal], error);
        if (r < 0)
            return r;
    }
    return 0;
}

void pl_thresholds_override(struct pl_thresholds *thresholds,
                            const struct pl_threshold overrides[PL_SIGNAL_COUNT])
{
    for (int i = 0; i < PL_SIGNAL_COUNT; i++)
        if (overrides[i].is_set)
            thresholds->hard[i] = thresholds->soft[i] = overrides[i];
}

static int64_t level_of(const struct pl_threshold *threshold, int64_t capacity)
{
    if (threshold->fraction >= 1)
        return capacity;
    return threshold->amount + (int64_t)((double)capacity * (double)threshold->fraction);
}

int64_t pl_thresholds_level(const struct pl_thresholds *thresholds, enum pl_signal signal,
                            int64_t capacity, const char **ret_source)
{
    const struct pl_threshold *hard = &thresholds->hard[signal], *soft = &thresholds->soft[signal];
    const struct pl_threshold *first =
        level_of(soft, capacity) > level_of(hard, capacity) ? soft : hard;

    *ret_source = first->source;
    return level_of(first, capacity);
}
