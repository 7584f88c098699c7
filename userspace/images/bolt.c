#include "images/bolt.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"

#define MAGIC 0xed0cdaed
#define VERSION 2
#define BRANCH_PAGE 0x01
#define LEAF_PAGE 0x02
#define BUCKET_ELEMENT 0x01
#define LARGEST_PAGE_SIZE (64U << 10)
#define LARGEST_NODE_BYTES (16U << 20)
#define MOST_PAGE_READS 2000000
#define DEEPEST_TREE 16
#define LONGEST_KEY 1024

/* These are as on disk, in the machine's byte order. */

struct page {
    uint64_t id;
    uint16_t flags;
    uint16_t count;
    uint32_t overflow; /* the pages that follow and belong to it */
};

struct bucket {
    uint64_t root_page; /* 0 if its only page follows, inside the value */
    uint64_t sequence;
};

struct meta {
    uint32_t magic, version, page_size, flags;
    struct bucket root;
    uint64_t free_list, high_water, transaction, checksum;
};

union element {
    struct {
        uint32_t offset, key_size;
        uint64_t page;
    } branch;
    struct {
        uint32_t flags, offset, key_size, value_size;
    } leaf;
};

/* FNV-1a. */
static uint64_t checksum_of(const struct meta *meta)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < offsetof(struct meta, checksum); i++)
        hash = (hash ^ ((const unsigned char *)meta)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static bool read_meta(int fd, off_t page_offset, struct meta *meta)
{
    return pread(fd, meta, sizeof(*meta), page_offset + (off_t)sizeof(struct page)) ==
               sizeof(*meta) &&
           meta->magic == MAGIC && meta->version == VERSION &&
           meta->checksum == checksum_of(meta) && meta->page_size >= sizeof(struct page) &&
           meta->page_size <= LARGEST_PAGE_SIZE;
}

/* Commits alternate between the first two pages. */
static int read_latest_meta(int fd, struct meta *meta)
{
    struct meta second;
    if (!read_meta(fd, 0, meta))
        return -EBADMSG;
    if (read_meta(fd, meta->page_size, &second) && second.transaction > meta->transaction)
        *meta = second;
    return 0;
}

int pl_bolt_open(const char *path, struct pl_bolt *bolt)
{
    struct meta meta;
    PL_AUTO(pl_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    int r = fd < 0 ? -errno : read_latest_meta(fd, &meta);
    if (r != 0)
        return r;
    *bolt = (struct pl_bolt){ pl_move_fd(&fd), meta.page_size, meta.transaction,
                              meta.root.root_page, .pages_left = MOST_PAGE_READS };
    return 0;
}

/* The second commit after ours may already be writing its pages, unseen. */
int pl_bolt_close(struct pl_bolt *bolt)
{
    struct meta meta;
    bool is_whole = read_latest_meta(bolt->fd, &meta) == 0 && meta.transaction == bolt->transaction;
    pl_closep(&bolt->fd);
    return is_whole ? bolt->error : -EAGAIN;
}

struct search {
    struct pl_bolt *bolt;
    const char *only_key; /* or NULL */
    pl_bolt_visitor *visit;
    void *context;
};

/* A page with those that follow it. */
struct node {
    const unsigned char *bytes;
    size_t size;
};

static bool require(struct pl_bolt *bolt, bool condition, int error)
{
    if (!condition && bolt->error == 0)
        bolt->error = error;
    return bolt->error == 0;
}

/* Returns where the element's key begins, or NULL if it or its value lies outside the node. */
static const unsigned char *read_element(struct node node, size_t index, bool is_leaf,
                                         union element *element)
{
    size_t start = sizeof(struct page) + index * sizeof(*element);
    if (start + sizeof(*element) > node.size)
        return NULL;
    memcpy(element, node.bytes + start, sizeof(*element));
    start += is_leaf ? element->leaf.offset : element->branch.offset;
    size_t size = is_leaf ? (size_t)element->leaf.key_size + element->leaf.value_size
                          : element->branch.key_size;
    return start + size <= node.size ? node.bytes + start : NULL;
}

static void visit_leaf(const struct search *search, struct node node, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        union element element;
        char key[LONGEST_KEY];
        const unsigned char *start = read_element(node, i, true, &element);
        if (!require(search->bolt, start, -EBADMSG) || !start)
            return;
        if (element.leaf.key_size >= sizeof(key))
            continue;
        memcpy(key, start, element.leaf.key_size);
        key[element.leaf.key_size] = '\0';
        struct pl_bolt_entry entry = { key, start + element.leaf.key_size, element.leaf.value_size,
                                       element.leaf.flags & BUCKET_ELEMENT };
        if (!search->only_key || strcmp(key, search->only_key) == 0)
            search->visit(&entry, search->context);
    }
}

static void visit_page(const struct search *search, uint64_t id, int depth);

static bool sorts_after(const unsigned char *key, size_t size, const char *text)
{
    size_t length = strlen(text);
    int order = memcmp(key, text, size < length ? size : length);
    return order > 0 || (order == 0 && size > length);
}

/* Each element has the least key of its child. */
static void visit_branch(const struct search *search, struct node node, size_t count, int depth)
{
    uint64_t holder = 0;

    for (size_t i = 0; i < count; i++) {
        union element element;
        const unsigned char *key = read_element(node, i, false, &element);
        if (!require(search->bolt, key, -EBADMSG) || !key)
            return;
        if (!search->only_key)
            visit_page(search, element.branch.page, depth + 1);
        else if (!sorts_after(key, element.branch.key_size, search->only_key))
            holder = element.branch.page;
    }
    if (holder)
        visit_page(search, holder, depth + 1);
}

static void visit_node(const struct search *search, struct node node, int depth)
{
    struct page page;
    if (!require(search->bolt, node.size >= sizeof(page), -EBADMSG))
        return;
    memcpy(&page, node.bytes, sizeof(page));
    if (page.flags == LEAF_PAGE)
        visit_leaf(search, node, page.count);
    else if (require(search->bolt, page.flags == BRANCH_PAGE, -EBADMSG))
        visit_branch(search, node, page.count, depth);
}

static void visit_page(const struct search *search, uint64_t id, int depth)
{
    struct pl_bolt *bolt = search->bolt;
    off_t offset = (off_t)(id * bolt->page_size);
    struct page page = { 0 };

    bool is_sound = depth < DEEPEST_TREE && bolt->pages_left-- > 0 &&
                    pread(bolt->fd, &page, sizeof(page), offset) == sizeof(page) && page.id == id;
    size_t size = ((size_t)page.overflow + 1) * bolt->page_size;
    if (!require(bolt, is_sound && size <= LARGEST_NODE_BYTES, -EBADMSG))
        return;
    PL_AUTO(pl_freep) unsigned char *bytes = malloc(size);
    if (require(bolt, bytes, -ENOMEM) && bytes &&
        require(bolt, pread(bolt->fd, bytes, size, offset) == (ssize_t)size, -EBADMSG))
        visit_node(search, (struct node){ bytes, size }, depth);
}

static void visit_bucket(const struct search *search, const struct pl_bolt_entry *entry)
{
    struct bucket bucket = { .root_page = search->bolt->root_page };

    if (entry && (!entry->is_bucket || entry->size < sizeof(bucket)))
        return;
    if (entry)
        memcpy(&bucket, entry->value, sizeof(bucket));
    if (bucket.root_page || !entry)
        visit_page(search, bucket.root_page, 0);
    else
        visit_node(search,
                   (struct node){ entry->value + sizeof(bucket), entry->size - sizeof(bucket) }, 0);
}

struct descent {
    struct search goal;
    const char *const *path;
    bool ends_in_value;
};

static void descend(const struct pl_bolt_entry *from, void *context)
{
    struct descent rest = *(const struct descent *)context;
    const char *name = *rest.path++;

    if (name)
        visit_bucket(&(struct search){ rest.goal.bolt, name, descend, &rest }, from);
    else if (rest.ends_in_value)
        rest.goal.visit(from, rest.goal.context);
    else
        visit_bucket(&rest.goal, from);
}

void pl_bolt_visit(struct pl_bolt *bolt, const struct pl_bolt_entry *from, const char *const *path,
                   pl_bolt_visitor *visit, void *context)
{
    descend(from, &(struct descent){ { bolt, NULL, visit, context }, path, false });
}

struct pl_bolt_value pl_bolt_copy(const struct pl_bolt_entry *entry)
{
    struct pl_bolt_value value = { 0 };
    if (entry && !entry->is_bucket && entry->size < sizeof(value.text)) {
        memcpy(value.text, entry->value, entry->size);
        value.size = entry->size;
    }
    return value;
}

static void keep_value(const struct pl_bolt_entry *entry, void *value)
{
    *(struct pl_bolt_value *)value = pl_bolt_copy(entry);
}

struct pl_bolt_value pl_bolt_get(struct pl_bolt *bolt, const struct pl_bolt_entry *from,
                                 const char *const *path)
{
    struct pl_bolt_value value = { 0 };
    descend(from, &(struct descent){ { bolt, NULL, keep_value, &value }, path, true });
    return value;
}
