/* Seeded random programs, whose true peak is known. They run beside a neighbour that syncs and
 * writes on the same CPU. PROMISE_SEED, PROMISE_PROGRAMS and PROMISE_STEPS override the defaults.
 */
#pragma once

#include "kernel/holds.h"
#include "kernel/site.h"

#define LIMIT SCALED(20 * PL_MIB, 5 * PL_MIB)
/* Directories and extent trees are real, and come on top of a program's files. */
#define METADATA_BYTES (128 * PL_KIB)
#define FILES 5

struct file {
    int64_t bytes; /* 0 if there is none */
    bool is_unlinked;
    struct file_hold hold;
    char path[32];
};

struct program {
    const struct site *site;
    unsigned seed;
    int64_t peak_bytes;
    long steps;
    bool stays;          /* at its peak, once its steps are done */
    int holders;         /* how many kinds it may use */
    bool shuns_mappings; /* to fill a file, which no hook can refuse */
    int next_lower;      /* each can be copied up once */
    struct file files[FILES];
};

/* One whose peak is that share of LIMIT. */
struct program program_at(const struct site *site, unsigned seed, int percent);
int run_program(void *context);
/* No call of it fails, and it is never charged more than its peak. */
void assert_survives(struct site *site, struct program program);

/* Gives the site a new tenant and an empty scope. */
void start_afresh(struct site *site, unsigned seed);
/* Calls `check` for each seed, while the neighbour runs. */
void for_each_seed(struct site *site, void (*check)(struct site *site, unsigned seed));
