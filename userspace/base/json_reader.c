#include "base/json_reader.h"

#include <string.h>

#include "base/clock.h"

void pl_read_complain(struct pl_json_reader *reader, const char *field, const char *problem)
{
    if (reader->result == 0)
        reader->result =
            pl_fail(reader->error, -EBADMSG, "%s %s", *field ? field : "a list's item", problem);
}

void *pl_read_need(struct pl_json_reader *reader, void *allocation)
{
    if (!allocation && reader->result == 0)
        reader->result = pl_fail(reader->error, -ENOMEM, "memory ran out");
    return allocation;
}

char *pl_read_optional_text(struct pl_json_reader *reader, const pl_json *object, const char *path)
{
    const char *text = pl_json_string(object, path);
    return text ? pl_read_need(reader, strdup(text)) : NULL;
}

char *pl_read_text(struct pl_json_reader *reader, const pl_json *object, const char *path)
{
    if (!pl_json_string(object, path))
        pl_read_complain(reader, path, "is missing or is not text");
    return pl_read_optional_text(reader, object, path);
}

int64_t pl_read_integer(struct pl_json_reader *reader, const pl_json *object, const char *path,
                        int64_t fallback)
{
    int64_t value;
    double rounded;

    int r = pl_json_integer(object, path, &value);
    /* Pods may be promised exabytes, and then the last digits do not matter. */
    if (r == -ERANGE && pl_json_number(object, path, &rounded) == 0)
        return rounded >= 0x1p63 ? INT64_MAX : rounded <= -0x1p63 ? -INT64_MAX : (int64_t)rounded;
    if (r < 0 && r != -ENOENT)
        pl_read_complain(reader, path,
                         pl_json_string(object, path) ? "must be a number, without quotes"
                                                      : "is not a whole number");
    return r < 0 ? fallback : value;
}

int64_t pl_read_amount(struct pl_json_reader *reader, const pl_json *object, const char *path,
                       int64_t fallback)
{
    int64_t value = pl_read_integer(reader, object, path, fallback);
    if (value >= 0 || !pl_json_at(object, path))
        return value;
    pl_read_complain(reader, path, "is negative");
    return 0;
}

int64_t pl_read_required_amount(struct pl_json_reader *reader, const pl_json *object,
                                const char *path)
{
    if (!pl_json_at(object, path))
        pl_read_complain(reader, path, "is missing");
    return pl_read_amount(reader, object, path, 0);
}

int64_t pl_read_time(struct pl_json_reader *reader, const pl_json *object, const char *path)
{
    int64_t time_ns = 0;

    if (pl_json_at(object, path) &&
        pl_time_parse(pl_json_string_or(object, path, ""), &time_ns) < 0)
        pl_read_complain(reader, path, "is not an RFC 3339 time, such as 2025-01-31T12:00:00Z");
    return time_ns;
}

const pl_json *pl_read_list(struct pl_json_reader *reader, const pl_json *object, const char *path)
{
    const pl_json *value = pl_json_at(object, path);
    if (!value || pl_json_is_array(value))
        return value;
    pl_read_complain(reader, path, "is not a list");
    return NULL;
}
