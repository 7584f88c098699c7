/* What a scope holds, by a walk that shares no code with the meter. */
#pragma once

#include "kernel/site.h"

/* XFS does not speculate below this offset, so blocks there are always charged. Past it, tests that
 * compare with the truth keep no blocks beyond the end of a file. */
#define KEPT_LIMIT_BYTES (64 * PL_KIB)

struct truth {
    int64_t bytes;
    int64_t unlinked_bytes;
    int64_t inodes;
};

/* With the unlinked files that this process and `holders` have open. */
struct truth measure_truth(const struct site *site, const pid_t *holders, size_t holder_count);

/* Fails, naming `after`, unless the meter comes to agree to the byte and the inode. */
void assert_true_count(struct site *site, const char *after, const pid_t *holders,
                       size_t holder_count);
#define assert_exact(site, after) assert_true_count(site, after, NULL, 0)

/* Makes XFS give back its speculative preallocation now. */
void free_xfs_speculation(const struct site *site);
