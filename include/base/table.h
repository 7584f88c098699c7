/* A map from text to a pointer, in the order of insertion. It copies keys and owns no values.
 * A zeroed table is empty. */
#pragma once

#include <stddef.h>

struct pl_table_entry;

struct pl_table {
    struct pl_table_entry *entries;
};

/* NULL if the key is absent or NULL. */
void *pl_table_get(const struct pl_table *table, const char *key);
/* The key must be absent. Returns the table's copy of it, or NULL when memory runs out. */
const char *pl_table_add(struct pl_table *table, const char *key, void *value);
/* Returns the value that was removed, or NULL. */
void *pl_table_remove(struct pl_table *table, const char *key);
size_t pl_table_count(const struct pl_table *table);
/* `visit` may remove the entry that it is given, and no other. */
void pl_table_visit(struct pl_table *table, void (*visit)(void *value, void *context),
                    void *context);
/* Empties the table. `free_value` may be NULL. */
void pl_table_clear(struct pl_table *table, void (*free_value)(void *value));
