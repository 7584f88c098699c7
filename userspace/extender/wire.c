#include "extender/wire.h"

#include <string.h>

#include "base/array.h"
#include "fit/reason.h"

#define NAMES_OPENING ",\"NodeNames\":[\""
#define NAMES_CLOSING "\"]}"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-"
#define LENGTH(literal) (sizeof(literal) - 1)
/* The most that a prioritize reply adds to a name. */
#define ENTRY_BYTES LENGTH("{\"Host\":\"\",\"Score\":10},")

int pl_arguments_parse(const char *body, size_t size, pl_json **ret, struct pl_error *error)
{
    size_t offset = 0;
    int r = pl_json_parse(body, size, ret, &offset);
    return r < 0 ? pl_fail(error, r, "unreadable JSON at byte %zu: %m", offset) : 0;
}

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
        candidate->name_length = strlen(candidate->name);
    }
    *ret = offer;
    return 0;
}

/* Cuts up `offer->names`, which reads a","b","c and has `length` bytes. */
static int split_names(struct pl_offer *offer, size_t length)
{
    char *name = offer->names, *end = name + length;
    if (strspn(name, NAME_CHARACTERS "\",") != length)
        return -EBADMSG;

    for (size_t capacity = 0;;) {
        char *quote = strchrnul(name, '"');
        if (offer->count == capacity) {
            /* The names in one cluster are of much the same length. */
            capacity += capacity ?: 1 + length / (size_t)(quote - name + 3);
            void *larger = reallocarray(offer->candidates, capacity, sizeof(*offer->candidates));
            if (!larger)
                return -ENOMEM;
            offer->candidates = larger;
        }
        offer->candidates[offer->count++] =
            (struct pl_candidate){ .name = name, .name_length = (size_t)(quote - name) };
        if (quote == end)
            return 0;
        if (quote[1] != ',' || quote[2] != '"')
            return -EBADMSG;
        *quote = '\0';
        name = quote + 3;
    }
}

/* Go ends the body with the names, and needs neither spaces nor escapes for them. They are read in
 * place, since a tree of thousands of strings would take half of the call's time. If what comes
 * before them is an object once it is closed, they are its last member. -EBADMSG for other forms.
 */
static int parse_as_go_writes(const char *body, size_t size, struct pl_offer *ret)
{
    PL_AUTO(pl_offer_done) struct pl_offer offer = { .by_name = true };
    const char *opening = memmem(body, size, NAMES_OPENING, LENGTH(NAMES_OPENING));
    if (!opening)
        return -EBADMSG;
    size_t head_length = (size_t)(opening - body);
    size_t length = size - head_length - LENGTH(NAMES_OPENING);
    if (length < LENGTH(NAMES_CLOSING) ||
        memcmp(body + size - LENGTH(NAMES_CLOSING), NAMES_CLOSING, LENGTH(NAMES_CLOSING)) != 0)
        return -EBADMSG;
    length -= LENGTH(NAMES_CLOSING);

    PL_AUTO(pl_freep) char *head = malloc(head_length + 1);
    offer.names = malloc(length + 1);
    if (!head || !offer.names)
        return -ENOMEM;
    *(char *)mempcpy(head, body, head_length) = '}';
    *(char *)mempcpy(offer.names, opening + LENGTH(NAMES_OPENING), length) = '\0';
    int r =
        pl_json_parse(head, head_length + 1, &offer.arguments, NULL) ?: split_names(&offer, length);
    if (r < 0)
        return r;
    offer.pod = argument(offer.arguments, "Pod");
    if (!pl_json_is_object(offer.pod) || argument(offer.arguments, "NodeNames"))
        return -EBADMSG;
    *ret = offer;
    offer = (struct pl_offer){ 0 };
    return 0;
}

int pl_offer_parse(const char *body, size_t size, struct pl_offer *ret, struct pl_error *error)
{
    int r = parse_as_go_writes(body, size, ret);
    if (r != -EBADMSG)
        return r < 0 ? pl_fail(error, r, "%m") : 0;

    PL_AUTO(pl_json_freep) pl_json *arguments = NULL;
    r = pl_arguments_parse(body, size, &arguments, error)
            ?: pl_offer_from_json(arguments, ret, error);
    if (r == 0)
        ret->arguments = PL_MOVE(arguments);
    return r;
}

void pl_offer_done(struct pl_offer *offer)
{
    free(offer->candidates);
    free(offer->names);
    pl_json_free(offer->arguments);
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

int pl_preemption_from_json(const pl_json *arguments, const pl_json **ret_pod,
                            const pl_json **ret_nodes, struct pl_error *error)
{
    *ret_pod = argument(arguments, "Pod");
    *ret_nodes =
        argument(arguments, "NodeNameToMetaVictims") ?: argument(arguments, "NodeNameToVictims");
    if (!pl_json_is_object(*ret_pod))
        return pl_fail(error, -EINVAL, "Pod: is missing");
    if (*ret_nodes && !pl_json_is_object(*ret_nodes))
        return pl_fail(error, -EINVAL, "the victims must be a mapping from nodes");
    return 0;
}

int pl_victims_from_json(const pl_json *member, struct pl_victims *victims)
{
    victims->node = pl_json_key(member);
    victims->budget_violations = pl_json_integer_or(argument(member, "NumPDBViolations"), "", 0);
    PL_JSON_FOREACH (pod, argument(member, "Pods")) {
        const char **uid = PL_APPEND(victims->uids, victims->count);
        if (!uid)
            return -ENOMEM;
        *uid =
            pl_json_string(argument(pod, "UID"), "") ?: pl_json_string_or(pod, "metadata.uid", "");
    }
    return 0;
}

void pl_victims_add(struct pl_json_builder *json, const struct pl_victims *victims)
{
    pl_json_open_object(json, victims->node);
    pl_json_open_array(json, "Pods");
    for (size_t i = 0; i < victims->count; i++) {
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "UID", victims->uids[i]);
        pl_json_close(json);
    }
    pl_json_close(json);
    pl_json_add_integer(json, "NumPDBViolations", victims->budget_violations);
    pl_json_close(json);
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
    size_t capacity = 2 * writer->size + length;
    char *text = realloc(writer->text, capacity);
    if (!text) {
        writer->failed = true;
        return false;
    }
    writer->text = text;
    writer->capacity = capacity;
    return true;
}

/* With room for most replies to the offer, so that they are not copied as they grow. */
static struct writer writer_for(const struct pl_offer *offer)
{
    struct writer writer = { 0 };
    size_t length = 1;
    for (size_t i = 0; i < offer->count; i++)
        length += offer->candidates[i].name_length + ENTRY_BYTES;
    grow(&writer, length);
    return writer;
}

static inline void put_bytes(struct writer *writer, const char *text, size_t length)
{
    if (writer->size + length >= writer->capacity && !grow(writer, length + 1))
        return;
    memcpy(writer->text + writer->size, text, length);
    writer->size += length;
}

static inline void put(struct writer *writer, const char *text)
{
    put_bytes(writer, text, strlen(text));
}

static int finish(struct writer *writer, char **ret, size_t *ret_size)
{
    if (writer->failed) {
        free(writer->text);
        return -ENOMEM;
    }
    writer->text[writer->size] = '\0';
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
    if (!candidate->node && candidate->object) {
        put_json(writer, pl_json_at(candidate->object, offer->by_name ? "" : "metadata.name"));
        return;
    }
    put(writer, "\"");
    put_bytes(writer, candidate->name, candidate->name_length);
    put(writer, "\"");
}

static void put_passed(struct writer *writer, const struct pl_offer *offer)
{
    const char *separator = "";
    put(writer, offer->by_name ? "\"NodeNames\":[" : "\"Nodes\":{\"items\":[");
    for (const struct pl_candidate *it = offer->candidates; it < offer->candidates + offer->count;
         it++) {
        if (!pl_candidate_passes(it))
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
        if (it->verdict.memory.kind != PL_FIT_NO_MEMORY)
            put(writer, pl_fit_memory_text(it->verdict.memory).text);
        put(writer, "\"");
        separator = ",";
    }
    put(writer, "}");
}

int pl_offer_filter_reply(const struct pl_offer *offer, char **ret, size_t *ret_size)
{
    struct writer writer = writer_for(offer);
    put(&writer, "{");
    put_passed(&writer, offer);
    if (!offer->is_shortlisted) {
        put_failed(&writer, offer, false);
        put_failed(&writer, offer, true);
    }
    put(&writer, "}");
    return finish(&writer, ret, ret_size);
}

int pl_offer_priority_reply(const struct pl_offer *offer, char **ret, size_t *ret_size)
{
    static const char *const scores[] = { "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10" };
    struct writer writer = writer_for(offer);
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
