/* Reads a bbolt database while its owner has it open, taking no lock. A commit overwrites no page
 * of the one before it, so what was read is whole unless a commit ended meanwhile. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pl_bolt {
    int fd;
    uint32_t page_size;
    uint64_t transaction;
    uint64_t root_page;
    int64_t pages_left; /* bounds the work that a damaged file can cause */
    int error;          /* the first, after which every bucket reads as empty */
};

/* A key with its value, which is data or a bucket. It lasts as long as the call that got it. */
struct pl_bolt_entry {
    const char *key;
    const unsigned char *value;
    size_t size;
    bool is_bucket;
};

typedef void pl_bolt_visitor(const struct pl_bolt_entry *entry, void *context);

int pl_bolt_open(const char *path, struct pl_bolt *bolt);
/* Returns the first error: -EBADMSG for damage, or -EAGAIN if the owner has committed since. */
int pl_bolt_close(struct pl_bolt *bolt);

/* Visits each entry of a bucket below `from`, which is NULL for the root. The path is the names of
 * buckets, and ends in NULL. A missing bucket is empty. */
void pl_bolt_visit(struct pl_bolt *bolt, const struct pl_bolt_entry *from, const char *const *path,
                   pl_bolt_visitor *visit, void *context);
#define PL_BOLT_PATH(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A copy of a short value. It is empty if the value is missing or too long. */
struct pl_bolt_value {
    char text[256];
    size_t size;
};

/* The path's last name is the value's key. */
struct pl_bolt_value pl_bolt_get(struct pl_bolt *bolt, const struct pl_bolt_entry *from,
                                 const char *const *path);
struct pl_bolt_value pl_bolt_copy(const struct pl_bolt_entry *entry);
