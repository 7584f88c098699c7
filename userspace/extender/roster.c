#include "extender/roster.h"

#include <string.h>

#define MAX_PROBES 8
#define LOOKAHEAD 8

/* Longer names than this holds are looked up each time. */
struct pl_roster_entry {
    struct pl_fit_node *node;
    char name[72];
};

/* Eight bytes a step. */
static size_t hash_name(const struct pl_candidate *candidate)
{
    const char *name = candidate->name;
    size_t length = candidate->name_length;
    uint64_t hash = length;
    for (size_t offset = 0; offset < length; offset += sizeof(hash)) {
        uint64_t word = 0;
        if (length - offset >= sizeof(word))
            memcpy(&word, name + offset, sizeof(word));
        else
            for (size_t i = offset; i < length; i++)
                word = word << 8 | (unsigned char)name[i];
        unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15;
        hash = (uint64_t)(product >> 64) ^ (uint64_t)product;
    }
    return hash >> 32 ^ hash;
}

static int renew(struct pl_roster *roster, const struct pl_fit_cluster *cluster)
{
    size_t capacity = MAX_PROBES;
    while (capacity < 2 * cluster->place_count)
        capacity *= 2;
    if (roster->capacity == capacity && roster->departures == cluster->departures)
        return 0;

    struct pl_roster_entry *entries = calloc(capacity + MAX_PROBES, sizeof(*entries));
    if (!entries)
        return -ENOMEM;
    free(roster->entries);
    *roster = (struct pl_roster){ entries, capacity, cluster->departures };
    return 0;
}

static struct pl_fit_node *find(struct pl_roster_entry *first, const struct pl_fit_cluster *cluster,
                                const char *name)
{
    struct pl_roster_entry *entry = first;
    for (; entry < first + MAX_PROBES && entry->node; entry++)
        if (strcmp(entry->name, name) == 0)
            return entry->node;

    struct pl_fit_node *node = pl_fit_cluster_node(cluster, name);
    size_t size = strlen(name) + 1;
    if (entry < first + MAX_PROBES && size <= sizeof(entry->name)) {
        entry->node = node;
        memcpy(entry->name, name, size);
    }
    return node;
}

int pl_roster_resolve(struct pl_roster *roster, const struct pl_fit_cluster *cluster,
                      struct pl_offer *offer, size_t first, size_t count)
{
    int r = renew(roster, cluster);
    if (r < 0)
        return r;

    size_t end = first + count < offer->count ? first + count : offer->count;
    struct pl_roster_entry *ahead[LOOKAHEAD];
    for (size_t i = first; i < end + LOOKAHEAD; i++) {
        struct pl_roster_entry **entry = &ahead[i % LOOKAHEAD];
        if (i >= first + LOOKAHEAD) {
            struct pl_candidate *candidate = &offer->candidates[i - LOOKAHEAD];
            candidate->node = find(*entry, cluster, candidate->name);
        }
        if (i < end) {
            *entry = &roster->entries[hash_name(&offer->candidates[i]) & (roster->capacity - 1)];
            __builtin_prefetch(*entry);
            __builtin_prefetch(*entry + 1);
        }
    }
    return 0;
}

void pl_roster_done(struct pl_roster *roster)
{
    free(roster->entries);
    *roster = (struct pl_roster){ 0 };
}
