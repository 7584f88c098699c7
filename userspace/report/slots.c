#include "report/slots.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/setting.h"

/* A driver that has been gone this long, and has no volumes, was uninstalled. */
#define FORGET_AFTER_NS (24 * PL_HOUR)

struct pl_driver_slots {
    char *name;
    bool registered;
    int64_t limit;
    int64_t last_seen_ns;
    int64_t reserved;
};

static struct pl_driver_slots *find_or_add(struct pl_slots *slots, const char *name)
{
    for (size_t i = 0; i < slots->count; i++)
        if (strcmp(slots->drivers[i].name, name) == 0)
            return &slots->drivers[i];

    PL_AUTO(pl_freep) char *copy = strdup(name);
    struct pl_driver_slots *driver = copy ? PL_APPEND(slots->drivers, slots->count) : NULL;
    if (driver)
        *driver = (struct pl_driver_slots){ .name = PL_MOVE(copy), .limit = PL_REPORT_UNKNOWN };
    return driver;
}

int pl_slots_reserve(struct pl_slots *slots, const char *list, struct pl_error *error)
{
    PL_AUTO(pl_freep) char *copy = strdup(list);
    if (!copy)
        return pl_fail(error, -ENOMEM, "%m");

    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        char *name, *count;
        if (!pl_setting_split(item, '=', &name, &count))
            continue;
        if (!*name || !count || !*count || count[strspn(count, "0123456789")])
            return pl_fail(error, -EINVAL, "\"%s%s%s\" is not DRIVER=COUNT", name, count ? "=" : "",
                           count ?: "");
        struct pl_driver_slots *driver = find_or_add(slots, name);
        if (!driver)
            return pl_fail(error, -ENOMEM, "%m");
        driver->reserved = pl_min(strtoll(count, NULL, 10), INT32_MAX);
    }
    return 0;
}

int pl_slots_set_csi_node(struct pl_slots *slots, const pl_json *csi_node, int64_t now_ns)
{
    for (size_t i = 0; i < slots->count; i++) {
        if (slots->drivers[i].registered)
            slots->drivers[i].last_seen_ns = now_ns;
        slots->drivers[i].registered = false;
    }
    PL_JSON_FOREACH (entry, pl_json_at(csi_node, "spec.drivers")) {
        struct pl_driver_slots *driver = find_or_add(slots, pl_json_string_or(entry, "name", ""));
        if (!driver)
            return -ENOMEM;
        driver->registered = true;
        driver->limit = pl_max(0, pl_json_integer_or(entry, "allocatable.count", PL_UNLIMITED));
    }
    return 0;
}

int pl_slots_recall(struct pl_slots *slots, const struct pl_report *stored)
{
    for (size_t i = 0; i < stored->driver_count; i++) {
        const struct pl_report_driver *old = &stored->drivers[i];
        struct pl_driver_slots *driver = find_or_add(slots, old->name);
        if (!driver)
            return -ENOMEM;
        if (driver->limit == PL_REPORT_UNKNOWN) {
            driver->limit = old->limit;
            driver->last_seen_ns = old->registered ? stored->observed_ns : old->limit_last_seen_ns;
        }
    }
    return 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct pl_report_driver *)a)->name,
                  ((const struct pl_report_driver *)b)->name);
}

int pl_slots_describe(const struct pl_slots *slots, struct pl_report *report, int64_t now_ns)
{
    for (size_t i = 0; i < slots->count; i++) {
        const struct pl_driver_slots *known = &slots->drivers[i];
        if (!known->registered && now_ns - known->last_seen_ns > FORGET_AFTER_NS &&
            !pl_report_driver(report, known->name))
            continue;
        struct pl_report_driver *driver = pl_report_ensure_driver(report, known->name);
        if (!driver)
            return -ENOMEM;
        driver->registered = known->registered;
        driver->limit = known->limit;
        driver->limit_last_seen_ns = known->registered ? 0 : known->last_seen_ns;
        driver->reserved_slots = known->reserved;
        pl_report_derive_free_slots(driver);
    }
    if (report->drivers)
        qsort(report->drivers, report->driver_count, sizeof(*report->drivers), by_name);
    return 0;
}

void pl_slots_done(struct pl_slots *slots)
{
    for (size_t i = 0; i < slots->count; i++)
        free(slots->drivers[i].name);
    free(slots->drivers);
    *slots = (struct pl_slots){ 0 };
}
