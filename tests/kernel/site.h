/* A place for one test: an empty directory on a filesystem of our own, perhaps under an overlay. */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "kernel/disks.h"
#include "meter/meter.h"
#include "support/test.h"

struct layout {
    enum disk disk;
    bool overlay;
};

struct site {
    struct layout layout;
    char base[PATH_MAX / 2]; /* on the same mount as the scope, and outside it */
    char root[PATH_MAX];     /* the scope; under an overlay, its upperdir */
    char workdir[PATH_MAX];
    char view[PATH_MAX]; /* the scope as a workload sees it, and the working directory */
    struct pl_scope_spec spec;

    struct pl_meter_options options; /* audits are off */
    struct pl_meter *meter;
    struct pl_tenant *tenant;
    struct pl_scope *scope;
    struct pl_group *group;
    char *cgroup;
    bool is_paused;
    uint64_t earlier_skips;
};

/* An overlay's lower layer holds lower/f0 to lower/f7, of 100,000 bytes each, and lower/empty. */
int site_setup(void **state);
int site_teardown(void **state);

#define TEST_ON(test, disk_)                                                                       \
    ((struct CMUnitTest){ #test " on " #disk_, test, site_setup, site_teardown,                    \
                          &(struct layout){ disk_, false } })
#define TEST_THROUGH_OVERLAY_ON(test, disk_)                                                       \
    ((struct CMUnitTest){ #test " through an overlay on " #disk_, test, site_setup, site_teardown, \
                          &(struct layout){ disk_, true } })
#define TEST_ON_BOTH(test) TEST_ON(test, EXT4), TEST_ON(test, XFS)
#define TEST_THROUGH_OVERLAY_ON_BOTH(test)                                                         \
    TEST_THROUGH_OVERLAY_ON(test, EXT4), TEST_THROUGH_OVERLAY_ON(test, XFS)

/* Every meter of this program must then have the hooks, which only guests are sure to load. */
void use_hooks(void);

/* PLIMSOLL_TEST_FILTER picks tests by a pattern such as "*XFS". */
#define RUN_KERNEL_TESTS(name, tests)                                                              \
    (cmocka_set_test_filter(getenv("PLIMSOLL_TEST_FILTER")),                                       \
     cmocka_run_group_tests_name(name, tests, enter_private_mounts, NULL))

/* Under emulation, tests do less of the same. */
#define SCALED(full, quick) (getenv("PLIMSOLL_TEST_QUICK") ? (quick) : (full))

/* A number from the environment. */
long setting(const char *name, long fallback);

bool site_is_xfs(const struct site *site);

/* Loads the probes; site_track() calls it if nobody has. With PLIMSOLL_TEST_CAPABILITIES set, the
 * meter has only those, and loses SYS_ADMIN once loaded, as in the agent. */
void site_load(struct site *site);
void site_unload(struct site *site);
/* Under emulation, earlier tests leave their meters loaded, with some 35 descriptors each. */
void free_spare_meters(void);
/* Empties the scope, and gives the site a new tenant, which tracks nothing yet. */
void site_start_over(struct site *site);
/* Starts counting. The first scan may still be running. */
void site_track(struct site *site);
/* Waits until the scope is in `state`. */
void site_await(struct site *site, enum pl_scope_state state);
/* Both of those, for a scope that the probes must count. */
void site_count(struct site *site);
void site_refresh(struct site *site);
/* How often the probes have asked userspace for help. */
unsigned site_rescans(const struct site *site);
/* The descriptor of the probes' inode map, or -1. */
int site_inode_map(const struct site *site);
/* Lets the meter handle what has happened, for up to 10 ms. */
void site_pump(struct site *site);
/* Sets the thresholds of a group over the scope, for a cgroup that site_spawn() puts its children
 * in. */
void site_fence(struct site *site, int64_t bytes, int64_t inodes);
/* The same, with a quota, and the fence 8 MiB past it. */
void site_quota(struct site *site, struct pl_quota quota);
/* As `run` does near its limit. Call it before site_fence(). */
void site_set_fine_gear(struct site *site, bool near_any_fence);
/* Counts the scope and fences its bytes, in the fine gear. */
void site_arm(struct site *site, int64_t bytes);
bool site_is_in_fine_gear(const struct site *site);
/* Stops the meter's threads, as SIGSTOP would stop an idle agent, so that only the kernel acts.
 * Make no other call to the meter until it is resumed. */
void site_pause_meter(struct site *site);
void site_resume_meter(struct site *site);
/* The scope's figures, with the last write in them. */
struct pl_usage site_usage(const struct site *site);
/* Only a kernel that preempts probes skips any. */
bool site_has_skipped_probes(const struct site *site);

/* Runs `work` in a child that exits with its result. */
pid_t site_spawn(struct site *site, int (*work)(void *context), void *context);
/* The child's exit status, or 128 + the signal that ended it. */
int site_wait(struct site *site, pid_t child);
/* Both of those. */
int site_run(struct site *site, int (*work)(void *context), void *context);

/* For a child: every caller gets the same one. */
void stay_on_one_cpu(void);
/* For a child: writes and syncs in a directory, on that CPU, until it is killed. */
int disturb(void *directory);

#define PATIENCE_NS (60 * PL_SECOND)
#define AWAIT(site, condition)                                                                     \
    do {                                                                                           \
        int64_t deadline_ = pl_monotonic_ns() + PATIENCE_NS;                                       \
        while (!(condition)) {                                                                     \
            if (pl_monotonic_ns() > deadline_)                                                     \
                fail_msg("gave up waiting for %s", #condition);                                    \
            site_pump(site);                                                                       \
        }                                                                                          \
    } while (0)
