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
    struct pl_slips *slips;
    struct pl_error *error;
};

#define fail_here(reader, ...)                                                                     \
    pl_yaml_fail((reader)->error, (reader)->event.start_mark, __VA_ARGS__)

static void node_done(struct node *node)
{
    pl_json_free(node->value);
}

static void keep_member(void *member)
{
    (void)member;
}

/* A mapping's members by key, as a tsearch() tree: cJSON's own lookup is linear. */
static void index_done(void **index)
{
    tdestroy(*index, keep_member);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(pl_json_key(a), pl_json_key(b));
}

static pl_json *index_find(void *const *index, const char *key)
{
    pl_json **found = tfind(&(pl_json){ .string = (char *)key }, index, compare_keys);
    return found ? *found : NULL;
}

static int index_add(void **index, const pl_json *member)
{
    return tsearch(member, index, compare_keys) ? 0 : -ENOMEM;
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

struct mapping {
    struct node *node;
    void *members;
    struct pl_table written; /* the keys that are its own, not merged */
};

static void mapping_done(struct mapping *mapping)
{
    index_done(&mapping->members);
    pl_table_clear(&mapping->written, NULL);
}

/* Whatever comes later wins. Takes the value, even when it fails. */
static int set_member(struct reader *reader, struct mapping *mapping, const char *key,
                      pl_json *value)
{
    pl_json *object = mapping->node->value, *earlier = index_find(&mapping->members, key);
    if (!cJSON_AddItemToObject(object, key, value)) {
        pl_json_free(value);
        return -ENOMEM;
    }
    if (earlier) {
        tdelete(earlier, &mapping->members, compare_keys);
        cJSON_AddItemToArray(reader->scraps, cJSON_DetachItemViaPointer(object, earlier));
    }
    return index_add(&mapping->members, value);
}

/* In YAML a mapping's own keys beat merged ones. In kubectl they do so only if they come later. */
static int merge_mapping(struct reader *reader, struct mapping *mapping, const pl_json *source,
                         yaml_mark_t mark)
{
    if (!pl_json_is_object(source))
        return pl_yaml_fail(reader->error, mark, -EBADMSG,
                            "<< takes a mapping or a list of mappings");
    PL_JSON_FOREACH (item, source) {
        const char *key = pl_json_key(item);
        if (pl_table_remove(&mapping->written, key))
            pl_slips_add(reader->slips,
                         "line %zu: << replaces the \"%s\" above it, as in kubectl; put << first "
                         "to keep that value",
                         mark.line + 1, key);
        int r = set_member(reader, mapping, key, pl_json_copy(item));
        if (r < 0)
            return r;
    }
    return 0;
}

/* Of a list of mappings the first wins, so it is merged last. */
static int merge(struct reader *reader, struct mapping *mapping, const pl_json *source,
                 yaml_mark_t mark)
{
    if (!pl_json_is_array(source))
        return merge_mapping(reader, mapping, source, mark);
    const pl_json *item = source->child;
    int r = 0;
    for (size_t left = pl_json_count(source); r == 0 && left > 0; left--) {
        item = item->prev; /* the first one's is the last */
        r = merge_mapping(reader, mapping, item, mark);
    }
    return r;
}

static int note_key(struct reader *reader, struct mapping *mapping, const char *key, int depth,
                    yaml_mark_t mark)
{
    if (!pl_table_get(&mapping->written, key))
        return pl_table_add(&mapping->written, key, mapping) ? 0 : -ENOMEM;
    pl_slips_add(reader->slips, "line %zu: \"%s\" is given twice, and the last one wins%s",
                 mark.line + 1, key, depth == 0 ? " (is a --- line missing?)" : "");
    return 0;
}

static int read_member(struct reader *reader, int depth, struct mapping *mapping)
{
    const yaml_event_t *event = &reader->event;
    yaml_mark_t mark = event->start_mark;
    bool is_scalar = event->type == YAML_SCALAR_EVENT;
    bool is_anchored = is_scalar && event->data.scalar.anchor;
    bool may_merge = is_scalar && (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE ||
                                   event->data.scalar.tag);
    PL_AUTO(node_done) struct node key = { 0 };
    PL_AUTO(node_done) struct node value = { 0 };
    int r = read_child(reader, depth, true, mapping->node, &key);
    if (r < 0)
        return r;
    const char *name = pl_json_string(key.value, "");
    if (!name)
        return pl_yaml_fail(reader->error, mark, -EBADMSG,
                            "a key must be text (is this a {{ template }}?)");
    if (is_anchored)
        cJSON_AddItemToArray(reader->scraps, PL_MOVE(key.value));

    r = read_child(reader, depth, false, mapping->node, &value);
    if (r < 0)
        return r;
    if (!may_merge || strcmp(name, "<<") != 0)
        return note_key(reader, mapping, name, depth, mark)
                   ?: set_member(reader, mapping, name, PL_MOVE(value.value));
    r = charge_expansion(reader, value.bytes) ?: merge(reader, mapping, value.value, mark);
    cJSON_AddItemToArray(reader->scraps, PL_MOVE(value.value));
    return r;
}

static int read_mapping(struct reader *reader, int depth, struct node *node)
{
    PL_AUTO(mapping_done) struct mapping mapping = { .node = node };
    node->value = cJSON_CreateObject();
    int r = node->value ? advance(reader) : -ENOMEM;
    while (r == 0 && reader->event.type != YAML_MAPPING_END_EVENT)
        r = read_member(reader, depth, &mapping);
    return r;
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

static int read_yaml(const char *text, size_t size, pl_json *documents, struct pl_slips *slips,
                     struct pl_error *error)
{
    PL_AUTO(reader_done)
    struct reader reader = { .text = text, .size = size, .slips = slips, .error = error };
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
    PL_AUTO(index_done) void *members = NULL;
    PL_JSON_FOREACH (item, value) {
        const char *key = pl_json_key(item);
        if (key && (index_find(&members, key) || index_add(&members, item) < 0))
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

int pl_yaml_parse_all(const char *text, size_t size, pl_json **ret, struct pl_slips *slips,
                      struct pl_error *error)
{
    if (size > PL_YAML_MAX_BYTES)
        return pl_fail(error, -E2BIG, "larger than the limit of %d MiB",
                       (int)(PL_YAML_MAX_BYTES / PL_MIB));

    PL_AUTO(pl_json_freep) pl_json *documents = read_json_objects(text, size);
    if (!documents) {
        documents = cJSON_CreateArray();
        int r = documents ? read_yaml(text, size, documents, slips, error) : -ENOMEM;
        if (r < 0)
            return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
    }
    *ret = PL_MOVE(documents);
    return 0;
}

int pl_yaml_parse(const char *text, size_t size, pl_json **ret, struct pl_slips *slips,
                  struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *documents = NULL;
    int r = pl_yaml_parse_all(text, size, &documents, slips, error);
    if (r < 0)
        return r;
    if (pl_json_count(documents) > 1)
        pl_slips_add(slips, "only the first of its %zu documents is read",
                     pl_json_count(documents));
    pl_json *document = cJSON_DetachItemFromArray(documents, 0) ?: cJSON_CreateObject();
    if (!document)
        return pl_fail(error, -ENOMEM, "%m");
    *ret = document;
    return 0;
}
