#include "extender/wire.h"

#include <string.h>

#include "fit/reason.h"

/* Go matches these keys in any case, and old schedulers sent them in another. */
static const pl_json *argument(const pl_json *arguments, const char *key)
{
    PL_JSON_FOREACH (member, pl_json_is_object(arguments) ? arguments : NULL)
        if (strcasecmp(pl_json_key(member), key) == 0 && !pl_json_is_null(member))
            return member;
    return NULL;
}

int pl_offer_from_json(const pl_json *arguments, struct pl_offer *ret, struct pl_error *error)
{
    const pl_json *names = argument(arguments, "NodeNames");
    const pl_json *nodes = argument(arguments, "Nodes");
    const pl_json *items = names ?: pl_json_at(nodes, "items");
    struct pl_offer offer = { .pod = argument(arguments, "Pod"), .by_name = names != NULL };
    if (!pl_json_is_object(offer.pod))
        return pl_fail(error, -EINVAL, "Pod: is missing");
    if (items ? !pl_json_is_array(items) : !pl_json_is_object(nodes))
        return pl_fail(error, -EINVAL, "NodeNames or Nodes.items must be a list");

    offer.candidates = calloc(pl_json_count(items) + 1, sizeof(*offer.candidates));
    if (!offer.candidates)
        return pl_fail(error, -ENOMEM, "%m");
    PL_JSON_FOREACH (item, items) {
        struct pl_candidate *candidate = &offer.candidates[offer.count++];
        candidate->name = pl_json_string(item, offer.by_name ? "" : "metadata.name");
        candidate->object = item;
        if (!candidate->name) {
            free(offer.candidates);
            return pl_fail(error, -EINVAL, "node %zu has no name", offer.count);
        }
    }
    *ret = offer;
    return 0;
}

void pl_offer_done(struct pl_offer *offer)
{
    free(offer->candidates);
    *offer = (struct pl_offer){ 0 };
}

int pl_bind_request_from_json(const pl_json *arguments, struct pl_bind_request *ret,
                              struct pl_error *error)
{
    struct pl_bind_request request = {
        .pod.namespace = pl_json_string_or(argument(arguments, "PodNamespace"), "", ""),
        .pod.name = pl_json_string_or(argument(arguments, "PodName"), "", ""),
        .pod.uid = pl_json_string_or(argument(arguments, "PodUID"), "", ""),
        .node = pl_json_string_or(argument(arguments, "Node"), "", ""),
    };
    if (!*request.pod.namespace || !*request.pod.name || !*request.pod.uid || !*request.node)
        return pl_fail(error, -EINVAL, "PodNamespace, PodName, PodUID and Node are all required");
    *ret = request;
    return 0;
}

/* Replies name thousands of nodes and sit on the scheduler's serial path, so they are written
 * straight out. Building a tree first would take most of a call's time. */
struct writer {
    char *text;
    size_t size;
    size_t capacity;
    bool failed;
};

static bool grow(struct writer *writer, size_t length)
{
    size_t capacity = 2 * (writer->size + length);
    char *text = realloc(writer->text, capacity);
    if (!text) {
        writer->failed = true;
        return false;
    }
    writer->text = text;
    writer->capacity = capacity;
    return true;
}

static inline void put(struct writer *writer, const char *text)
{
    size_t length = strlen(text);
    if (writer->size + length >= writer->capacity && !grow(writer, length + 1))
        return;
    memcpy(writer->text + writer->size, text, length + 1);
    writer->size += length;
}

static int finish(struct writer *writer, char **ret, size_t *ret_size)
{
    if (writer->failed) {
        free(writer->text);
        return -ENOMEM;
    }
    *ret = writer->text;
    *ret_size = writer->size;
    return 0;
}

static void put_json(struct writer *writer, const pl_json *value)
{
    PL_AUTO(pl_freep) char *text = pl_json_print(value);
    writer->failed |= !text;
    put(writer, text ?: "");
}

/* The API server allows nothing in the name of a Node that would need escaping. */
static void put_name(struct writer *writer, const struct pl_offer *offer,
                     const struct pl_candidate *candidate)
{
    if (!candidate->node) {
        put_json(writer, pl_json_at(candidate->object, offer->by_name ? "" : "metadata.name"));
        return;
    }
    put(writer, "\"");
    put(writer, candidate->name);
    put(writer, "\"");
}

static void put_passed(struct writer *writer, const struct pl_offer *offer)
{
    const char *separator = "";
    put(writer, offer->by_name ? "\"NodeNames\":[" : "\"Nodes\":{\"items\":[");
    for (const struct pl_candidate *it = offer->candidates; it < offer->candidates + offer->count;
         it++) {
        if (it->verdict.cause != PL_FIT_FITS)
            continue;
        put(writer, separator);
        if (offer->by_name)
            put_name(writer, offer, it);
        else
            put_json(writer, it->object);
        separator = ",";
    }
    put(writer, offer->by_name ? "]" : "]}");
}

static void put_failed(struct writer *writer, const struct pl_offer *offer, bool unresolvable)
{
    const char *separator = "";
    put(writer, unresolvable ? ",\"FailedAndUnresolvableNodes\":{" : ",\"FailedNodes\":{");
    for (const struct pl_candidate *it = offer->candidates; it < offer->candidates + offer->count;
         it++) {
        if (it->verdict.cause == PL_FIT_FITS || it->verdict.unresolvable != unresolvable)
            continue;
        put(writer, separator);
        put_name(writer, offer, it);
        put(writer, ":\"");
        put(writer, pl_fit_cause_reason(it->verdict.cause));
        put(writer, "\"");
        separator = ",";
    }
    put(writer, "}");
}

int pl_offer_filter_reply(const struct pl_offer *offer, char **ret, size_t *ret_size)
{
    struct writer writer = { 0 };
    put(&writer, "{");
    put_passed(&writer, offer);
    put_failed(&writer, offer, false);
    put_failed(&writer, offer, true);
    put(&writer, "}");
    return finish(&writer, ret, ret_size);
}

int pl_offer_priority_reply(const struct pl_offer *offer, char **ret, size_t *ret_size)
{
    static const char *const scores[] = { "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10" };
    struct writer writer = { 0 };
    put(&writer, "[");
    for (size_t i = 0; i < offer->count; i++) {
        put(&writer, i == 0 ? "{\"Host\":" : "},{\"Host\":");
        put_name(&writer, offer, &offer->candidates[i]);
        put(&writer, ",\"Score\":");
        put(&writer, scores[offer->candidates[i].score]);
    }
    put(&writer, offer->count > 0 ? "}]" : "]");
    return finish(&writer, ret, ret_size);
}
