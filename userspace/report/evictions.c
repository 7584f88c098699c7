#include "report/evictions.h"

#include <string.h>

#include "base/json_builder.h"

struct records {
    const pl_json *items[PL_REPORT_EVICTIONS];
    size_t count;
};

static void keep(struct records *records, const pl_json *record)
{
    const char *id = pl_json_string(record, "id");

    for (size_t i = 0; id && i < records->count; i++)
        if (pl_json_string_is(records->items[i], "id", id))
            return;
    if (records->count < PL_REPORT_EVICTIONS)
        records->items[records->count++] = record;
}

static void keep_all(struct records *records, const pl_json *list)
{
    PL_JSON_FOREACH (record, list)
        keep(records, record);
}

/* The first `detailed` records keep their files. */
static int build(const struct records *records, size_t detailed, pl_json **ret)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_array(&json, NULL);
    for (size_t i = 0; i < records->count; i++) {
        pl_json_open_object(&json, NULL);
        PL_JSON_FOREACH (member, pl_json_is_object(records->items[i]) ? records->items[i] : NULL)
            if (i < detailed || strcmp(pl_json_key(member), "largestFiles") != 0)
                pl_json_add_copy(&json, pl_json_key(member), member);
        pl_json_close(&json);
    }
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

int pl_evictions_prepend(pl_json **list, const pl_json *record)
{
    struct records records = { .items = { record }, .count = 1 };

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
