#include "api/grower.h"

#include <inttypes.h>

void pl_grower_add_json(struct pl_json_builder *json, const struct pl_view_grower *grower)
{
    pl_json_add_string(json, "kind", grower->kind);
    pl_json_add_string(json, "namespace", grower->namespace);
    pl_json_add_string(json, "name", grower->name);
    pl_json_add_string(json, "device", grower->device);
    pl_json_add_integer(json, "growthBytesPerSecond", grower->growth_bytes_per_second);
    pl_json_add_integer(json, "grownBytes", grower->grown_bytes);
    pl_json_add_integer(json, "outsideBytes", grower->outside_bytes);
    if (!*grower->process.name)
        return;
    pl_json_open_object(json, "writer");
    pl_json_add_integer(json, "pid", grower->process.pid);
    pl_json_add_string(json, "name", grower->process.name);
    pl_json_close(json);
}

struct pl_grower_text pl_grower_format(const pl_json *grower)
{
    const char *kind = pl_json_string_or(grower, "kind", "");
    const char *namespace = pl_json_string(grower, "namespace");
    const char *name = pl_json_string_or(grower, "name", "");
    int64_t pid = pl_json_integer_or(grower, "writer.pid", 0);
    struct pl_grower_text text;

    if (pl_json_string_is(grower, "kind", "process") && pid > 0)
        snprintf(text.text, sizeof(text.text), "%s %s (PID %" PRId64 ")", kind, name, pid);
    else
        snprintf(text.text, sizeof(text.text), "%s %s%s%s", kind, namespace ?: "",
                 namespace ? "/" : "", name);
    return text;
}
