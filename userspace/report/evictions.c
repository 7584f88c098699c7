#include "report/evictions.h"

#include <string.h>

#include "base/json_builder.h"
#include "base/number.h"
#include "base/text.h"

struct entry {
    const pl_json *record;
    int64_t count;
    const char *first_time;
};

struct records {
    struct entry items[PL_REPORT_EVICTIONS];
    size_t count;
};

static struct entry entry_of(const pl_json *record)
{
    return (struct entry){
        .record = record,
        .count = pl_max(pl_json_integer_or(record, "count", 1), 1),
        .first_time = pl_json_string(record, "firstTime") ?: pl_json_string(record, "time"),
    };
}

static int64_t used(const pl_json *record)
{
    return pl_json_integer_or(record, "used", 0);
}

static bool agree_on(const pl_json *a, const pl_json *b, const char *key)
{
    return pl_text_equal(pl_json_string(a, key), pl_json_string(b, key));
}

static bool is_same(const pl_json *a, const pl_json *b)
{
    return pl_json_string(a, "id") && agree_on(a, b, "id");
}

static bool is_repeat(const pl_json *a, const pl_json *b)
{
    return pl_json_string(a, "workload") && agree_on(a, b, "workload") &&
           agree_on(a, b, "namespace") && agree_on(a, b, "cause") && agree_on(a, b, "subject") &&
           pl_json_string_is(a, "outcome", "observed") ==
               pl_json_string_is(b, "outcome", "observed") &&
           pl_json_string_is(a, "outcome", "evictedByKubelet") ==
               pl_json_string_is(b, "outcome", "evictedByKubelet");
}

/* Adds a record that is older than those before it. */
static void keep(struct records *records, const pl_json *record)
{
    struct entry older = entry_of(record);

    for (struct entry *each = records->items; each < records->items + records->count; each++) {
        if (is_same(each->record, record) || is_repeat(each->record, record)) {
            each->count = pl_max(each->count, older.count);
            each->first_time = older.first_time;
            /* A new agent that observes a pod again does not know its earlier peak. */
            if (is_same(each->record, record) && is_repeat(each->record, record) &&
                used(record) > used(each->record))
                each->record = record;
            return;
        }
    }
    if (records->count < PL_REPORT_EVICTIONS)
        records->items[records->count++] = older;
}

static void keep_all(struct records *records, const pl_json *list)
{
    PL_JSON_FOREACH (record, list)
        keep(records, record);
}

static void add_entry(struct pl_json_builder *json, const struct entry *entry, bool with_files)
{
    pl_json_open_object(json, NULL);
    PL_JSON_FOREACH (member, pl_json_is_object(entry->record) ? entry->record : NULL) {
        const char *key = pl_json_key(member);
        if (strcmp(key, "count") != 0 && strcmp(key, "firstTime") != 0 &&
            (with_files || strcmp(key, "largestFiles") != 0))
            pl_json_add_copy(json, key, member);
    }
    if (entry->count > 1) {
        pl_json_add_integer(json, "count", entry->count);
        pl_json_add_string(json, "firstTime", entry->first_time);
    }
    pl_json_close(json);
}

/* The first `detailed` records keep their files. */
static int build(const struct records *records, size_t detailed, pl_json **ret)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_array(&json, NULL);
    for (size_t i = 0; i < records->count; i++)
        add_entry(&json, &records->items[i], i < detailed);
    return pl_json_finish(&json, ret);
}

static int replace(pl_json **list, const struct records *records)
{
    pl_json *fresh;

    int r = build(records, records->count, &fresh);
    if (r < 0)
        return r;
    pl_json_free(*list);
    *list = fresh;
    return 0;
}

int pl_evictions_prepend(pl_json **list, const pl_json *record, bool is_new)
{
    struct records records = { .items = { entry_of(record) }, .count = 1 };

    PL_JSON_FOREACH (stored, *list) {
        if (is_same(record, stored) || !is_repeat(record, stored))
            continue;
        if (is_new)
            records.items[0].count += entry_of(stored).count;
        else if (used(record) <= used(stored))
            return 0; /* a later pod stands for it */
    }
    keep_all(&records, *list);
    return replace(list, &records);
}

int pl_evictions_append(pl_json **list, const pl_json *older_records)
{
    struct records records = { 0 };

    keep_all(&records, *list);
    keep_all(&records, older_records);
    return replace(list, &records);
}

/* The API server stores each of these characters as a six-byte escape. */
static size_t stored_size(const char *text)
{
    size_t size = 0;

    for (; *text; text++)
        size += strchr("<>&", *text) ? 6 : 1;
    return size;
}

int pl_evictions_within(const pl_json *list, size_t max_bytes, pl_json **ret)
{
    struct records records = { 0 };

    keep_all(&records, list);
    for (size_t detailed = records.count;;) {
        PL_AUTO(pl_json_freep) pl_json *attempt = NULL;
        PL_AUTO(pl_freep) char *text = NULL;
        if (build(&records, detailed, &attempt) < 0 || !(text = pl_json_print(attempt)))
            return -ENOMEM;
        if (stored_size(text) <= max_bytes || records.count == 0) {
            *ret = PL_MOVE(attempt);
            return 0;
        }
        /* The newest record is the one that someone is about to read: its files go last. */
        if (detailed > 1 || (detailed == 1 && records.count == 1))
            detailed--;
        else
            records.count--;
    }
}
