#include "base/table.h"

#include <uthash.h>

struct pl_table_entry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

static struct pl_table_entry *find(const struct pl_table *table, const char *key)
{
    struct pl_table_entry *entry = NULL;
    if (key)
        HASH_FIND_STR(table->entries, key, entry);
    return entry;
}

void *pl_table_get(const struct pl_table *table, const char *key)
{
    const struct pl_table_entry *entry = find(table, key);
    return entry ? entry->value : NULL;
}

const char *pl_table_add(struct pl_table *table, const char *key, void *value)
{
    size_t size = strlen(key) + 1;
    struct pl_table_entry *entry = calloc(1, sizeof(*entry) + size);
    if (!entry)
        return NULL;
    entry->value = value;
    memcpy(entry->key, key, size);
    HASH_ADD_STR(table->entries, key, entry);
    if (!entry->hh.tbl) {
        free(entry);
        return NULL;
    }
    return entry->key;
}

void *pl_table_remove(struct pl_table *table, const char *key)
{
    struct pl_table_entry *entry = find(table, key);
    if (!entry)
        return NULL;
    void *value = entry->value;
    HASH_DEL(table->entries, entry);
    free(entry);
    return value;
}

size_t pl_table_count(const struct pl_table *table)
{
    return HASH_COUNT(table->entries);
}

void pl_table_visit(struct pl_table *table, void (*visit)(void *value, void *context),
                    void *context)
{
    for (struct pl_table_entry *entry = table->entries, *next; entry; entry = next) {
        next = entry->hh.next;
        visit(entry->value, context);
    }
}

void pl_table_clear(struct pl_table *table, void (*free_value)(void *value))
{
    struct pl_table_entry *entry = table->entries;
    HASH_CLEAR(hh, table->entries);
    for (struct pl_table_entry *next; entry; entry = next) {
        next = entry->hh.next;
        if (free_value)
            free_value(entry->value);
        free(entry);
    }
}
