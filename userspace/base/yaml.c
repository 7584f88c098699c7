#include "base/yaml.h"

#include <search.h>
#include <string.h>
#include <yaml.h>

#include "base/table.h"
#include "base/yaml_error.h"
#include "base/yaml_scalar.h"

/* A finished value, with what a copy of it would cost. */
struct node {
    pl_json *value;
    int64_t bytes;
    int height;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *text;
    size_t size;
    struct pl_table anchors; /* of struct node, whose values they do not own */
    pl_json *scraps;         /* values outside any document, which anchors may still point into */
    int64_t expanded_bytes;
    struct pl_error *error;
};

#define fail_here(reader, ...)                                                                     \
    pl_yaml_fail((reader)->error, (reader)->event.start_mark, __VA_ARGS__)

static void node_done(struct node *node)
{
    pl_json_free(node->value);
}

static void keep_key(void *key)
{
    (void)key;
}

static void key_set_done(void **keys)
{
    tdestroy(*keys, keep_key);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool key_set_has(void *const *keys, const char *key)
{
    return tfind(key, keys, compare_keys) != NULL;
}

static int key_set_add(void **keys, const char *key)
{
    return tsearch(key, keys, compare_keys) ? 0 : -ENOMEM;
}

static int advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event)
               ? 0
               : pl_yaml_syntax_error(&reader->parser, reader->text, reader->size, reader->error);
}

static int too_deep(struct reader *reader)
{
    return fail_here(reader, -E2BIG, "nested deeper than the limit of %d levels",
                     PL_YAML_MAX_DEPTH);
}

static int charge_expansion(struct reader *reader, int64_t bytes)
{
    reader->expanded_bytes += bytes;
    if (reader->expanded_bytes > PL_YAML_MAX_EXPANSION_BYTES)
        return fail_here(reader, -E2BIG, "aliases expand past the limit of %d MiB",
                         (int)(PL_YAML_MAX_EXPANSION_BYTES / PL_MIB));
    return 0;
}

static int define_anchor(struct reader *reader, const char *name, struct node node)
{
    free(pl_table_remove(&reader->anchors, name));
    struct node *anchor = malloc(sizeof(*anchor));
    if (!anchor || !pl_table_add(&reader->anchors, name, anchor)) {
        free(anchor);
        return -ENOMEM;
    }
    *anchor = node;
    return 0;
}

static int read_alias(struct reader *reader, int depth, struct node *node)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct node *anchor = pl_table_get(&reader->anchors, name);
    if (!anchor)
        return fail_here(reader, -EBADMSG, "*%s names no anchor that is complete by here", name);
    if (depth + anchor->height > PL_YAML_MAX_DEPTH)
        return too_deep(reader);
    int r = charge_expansion(reader, anchor->bytes);
    if (r < 0)
        return r;
    *node = *anchor;
    node->value = pl_json_copy(anchor->value);
    return node->value ? 0 : -ENOMEM;
}

static int read_scalar(struct reader *reader, bool is_key, struct node *node)
{
    const __typeof__(reader->event.data.scalar) *scalar = &reader->event.data.scalar;
    const char *text = (const char *)scalar->value;
    if (strlen(text) != scalar->length)
        return fail_here(reader, -EBADMSG, "text holds a NUL character");
    bool is_text = scalar->tag ? strcmp((const char *)scalar->tag, YAML_STR_TAG) == 0
                               : scalar->style != YAML_PLAIN_SCALAR_STYLE;
    node->value = is_key || is_text ? cJSON_CreateString(text) : pl_yaml_plain_scalar(text);
    node->bytes += (int64_t)scalar->length;
    return node->value ? 0 : -ENOMEM;
}

static int read_node(struct reader *reader, int depth, bool is_key, struct node *node);

static int read_child(struct reader *reader, int depth, bool is_key, struct node *parent,
                      struct node *child)
{
    int r = read_node(reader, depth + 1, is_key, child);
    if (r < 0)
        return r;
    parent->bytes += child->bytes;
    parent->height = (int)pl_max(parent->height, child->height + 1);
    return advance(reader);
}

static int read_sequence(struct reader *reader, int depth, struct node *node)
{
    node->value = cJSON_CreateArray();
    int r = node->value ? advance(reader) : -ENOMEM;
    while (r == 0 && reader->event.type != YAML_SEQUENCE_END_EVENT) {
        struct node item = { 0 };
        r = read_child(reader, depth, false, node, &item);
        cJSON_AddItemToArray(node->value, item.value);
    }
    return r;
}

/* Takes the value, even when it fails. */
static int add_member(pl_json *object, void **keys, const char *key, pl_json *value)
{
    if (!cJSON_AddItemToObject(object, key, value)) {
        pl_json_free(value);
        return -ENOMEM;
    }
    return key_set_add(keys, pl_json_key(value));
}

/* Keys that the mapping has already, its own or merged earlier, win. */
static int merge(pl_json *object, void **keys, const pl_json *source)
{
    if (!pl_json_is_object(source) && !pl_json_is_array(source))
        return -EBADMSG;
    PL_JSON_FOREACH (item, source) {
        int r = 0;
        if (pl_json_is_array(source))
            r = merge(object, keys, item);
        else if (!key_set_has(keys, pl_json_key(item)))
            r = add_member(object, keys, pl_json_key(item), pl_json_copy(item));
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_member(struct reader *reader, int depth, struct node *mapping, void **keys,
                       pl_json *merges)
{
    yaml_mark_t mark = reader->event.start_mark;
    bool is_anchored = reader->event.type == YAML_SCALAR_EVENT && reader->event.data.scalar.anchor;
    PL_AUTO(node_done) struct node key = { 0 };
    PL_AUTO(node_done) struct node value = { 0 };
    int r = read_child(reader, depth, true, mapping, &key);
    if (r < 0)
        return r;
    const char *name = pl_json_string(key.value, "");
    if (!name)
        return pl_yaml_fail(reader->error, mark, -EBADMSG,
                            "a key must be text (is this a {{ template }}?)");
    if (key_set_has(keys, name))
        return pl_yaml_fail(
            reader->error, mark, -EBADMSG,
            "the key \"%s\" is given twice (documents need a --- line between them)", name);
    if (is_anchored)
        cJSON_AddItemToArray(reader->scraps, PL_MOVE(key.value));

    r = read_child(reader, depth, false, mapping, &value);
    if (r < 0)
        return r;
    if (strcmp(name, "<<") != 0)
        return add_member(mapping->value, keys, name, PL_MOVE(value.value));
    cJSON_AddItemToArray(merges, PL_MOVE(value.value));
    return charge_expansion(reader, value.bytes);
}

static int read_mapping(struct reader *reader, int depth, struct node *node)
{
    yaml_mark_t mark = reader->event.start_mark;
    PL_AUTO(key_set_done) void *keys = NULL;
    PL_AUTO(pl_json_freep) pl_json *merges = cJSON_CreateArray();
    node->value = cJSON_CreateObject();
    int r = node->value && merges ? advance(reader) : -ENOMEM;
    while (r == 0 && reader->event.type != YAML_MAPPING_END_EVENT)
        r = read_member(reader, depth, node, &keys, merges);
    if (r < 0 || !pl_json_first(merges))
        return r;

    r = merge(node->value, &keys, merges);
    cJSON_AddItemToArray(reader->scraps, PL_MOVE(merges));
    return r == -EBADMSG
               ? pl_yaml_fail(reader->error, mark, r, "<< takes a mapping or a list of mappings")
               : r;
}

/* Starts on a value's first event and ends on its last. The caller frees the value either way. */
static int read_node(struct reader *reader, int depth, bool is_key, struct node *node)
{
    yaml_event_t *event = &reader->event;
    PL_AUTO(pl_freep) yaml_char_t *anchor = NULL;
    int r;

    *node = (struct node){ .bytes = sizeof(pl_json) };
    if (depth > PL_YAML_MAX_DEPTH)
        return too_deep(reader);
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return read_alias(reader, depth, node);
    case YAML_SEQUENCE_START_EVENT:
        anchor = PL_MOVE(event->data.sequence_start.anchor);
        r = read_sequence(reader, depth, node);
        break;
    case YAML_MAPPING_START_EVENT:
        anchor = PL_MOVE(event->data.mapping_start.anchor);
        r = read_mapping(reader, depth, node);
        break;
    default:
        anchor = PL_MOVE(event->data.scalar.anchor);
        r = read_scalar(reader, is_key, node);
    }
    return r == 0 && anchor ? define_anchor(reader, (const char *)anchor, *node) : r;
}

static int read_document(struct reader *reader, pl_json *documents)
{
    struct node root = { 0 };
    int r = advance(reader);
    if (r == 0)
        r = read_node(reader, 0, false, &root);
    bool is_empty = pl_json_is_null(root.value);
    cJSON_AddItemToArray(is_empty ? reader->scraps : documents, root.value);
    return r;
}

static void reader_done(struct reader *reader)
{
    pl_table_clear(&reader->anchors, free);
    pl_json_free(reader->scraps);
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
}

static int read_yaml(const char *text, size_t size, pl_json *documents, struct pl_error *error)
{
    PL_AUTO(reader_done) struct reader reader = { .text = text, .size = size, .error = error };
    reader.scraps = cJSON_CreateArray();
    if (!reader.scraps || !yaml_parser_initialize(&reader.parser))
        return -ENOMEM;
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, size);

    int r = 0;
    while (r == 0 && reader.event.type != YAML_STREAM_END_EVENT) {
        r = advance(&reader);
        if (r == 0 && reader.event.type == YAML_DOCUMENT_START_EVENT)
            r = read_document(&reader, documents);
    }
    return r;
}

static bool is_within_rules(const pl_json *value, int depth)
{
    PL_AUTO(key_set_done) void *keys = NULL;
    PL_JSON_FOREACH (item, value) {
        const char *key = pl_json_key(item);
        if (key && (key_set_has(&keys, key) || key_set_add(&keys, key) < 0))
            return false;
        if (depth == PL_YAML_MAX_DEPTH || !is_within_rules(item, depth + 1))
            return false;
    }
    return true;
}

/* Two things that JSON tools write are not YAML 1.1: objects back to back, and surrogate pairs.
 * Anything but flawless JSON gives NULL, as libyaml can say where the flaw is. */
static pl_json *read_json_objects(const char *text, size_t size)
{
    PL_AUTO(pl_json_freep) pl_json *documents = cJSON_CreateArray();
    for (const char *end = text + size; documents && text < end;) {
        if (*text && strchr(" \t\r\n", *text)) {
            text++;
            continue;
        }
        if (*text != '{')
            return NULL;
        pl_json *object = cJSON_ParseWithLengthOpts(text, (size_t)(end - text), &text, false);
        if (!cJSON_AddItemToArray(documents, object) || !is_within_rules(object, 0))
            return NULL;
    }
    return PL_MOVE(documents);
}

int pl_yaml_parse_all(const char *text, size_t size, pl_json **ret, struct pl_error *error)
{
    if (size > PL_YAML_MAX_BYTES)
        return pl_fail(error, -E2BIG, "larger than the limit of %d MiB",
                       (int)(PL_YAML_MAX_BYTES / PL_MIB));

    PL_AUTO(pl_json_freep) pl_json *documents = read_json_objects(text, size);
    if (!documents) {
        documents = cJSON_CreateArray();
        int r = documents ? read_yaml(text, size, documents, error) : -ENOMEM;
        if (r < 0)
            return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
    }
    *ret = PL_MOVE(documents);
    return 0;
}

int pl_yaml_parse(const char *text, size_t size, pl_json **ret, struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *documents = NULL;
    int r = pl_yaml_parse_all(text, size, &documents, error);
    if (r < 0)
        return r;
    size_t count = pl_json_count(documents);
    if (count > 1)
        return pl_fail(error, -EBADMSG, "holds %zu documents where one is expected", count);
    pl_json *document = count ? cJSON_DetachItemFromArray(documents, 0) : cJSON_CreateObject();
    if (!document)
        return pl_fail(error, -ENOMEM, "%m");
    *ret = document;
    return 0;
}
