/* The meter's own structures, for userspace/meter/ and its tests alone.
 *
 * The caller's thread creates things and marks them released; the worker walks, and frees what is
 * released. Both hold `lock`, except that the worker drops it for each step of a walk. */
#pragma once

#include <pthread.h>

#include "meter/probes.h"
#include "meter/scan.h"
#include "meter/tally.h"

/* Hands out slot numbers round-robin, so that a number rests before it is used again. */
struct pl_slot_pool {
    bool *taken;
    uint32_t count;
    uint32_t last;
};

/* Orders requests and the work that answers them: work answers every ticket issued before it began.
 */
typedef uint64_t pl_ticket;

struct pl_progress {
    pl_ticket wanted;
    pl_ticket started;
    pl_ticket finished;
    int64_t finished_ns;
    int64_t cost_ns; /* of the last whole run */
    int64_t spent_ns;
};

struct pl_scope {
    struct pl_tenant *tenant;
    struct pl_scope_spec spec; /* owns its strings */
    enum pl_filesystem filesystem;
    uint32_t id; /* its slot; 0 if it has none */
    struct pl_gauge *gauges[PL_SCOPE_GAUGES];
    bool released;
    int64_t retired_ns; /* when its slot stopped being live */
    struct pl_progress progress;

    /* While the probes count it. */
    struct pl_scan *scan;
    bool scanned;
    bool auditing;
    bool root_missing;
    int64_t root_checked_ns;
    uint32_t rescans_seen; /* when the scan in progress began */
    uint32_t rescans_answered;
    unsigned disturbed_scans;
    pl_ticket held_wanted; /* its unlinked files are known once this search has finished */

    /* Once it is walked. */
    const char *why_walked;
    bool whole_tmpfs;
    struct pl_tally *tally;
    struct pl_tally_result walked;
    int64_t walked_peak_bytes;
    int64_t walked_ns;

    struct pl_scope *prev, *next;
};

struct pl_gauge {
    struct pl_tenant *tenant;
    uint32_t id;
    struct pl_gauge_member *members;
    size_t member_count;
    struct pl_gauge_marks marks;
    int64_t peak_bytes;
    struct pl_gauge *prev, *next;
};

struct pl_request {
    struct pl_tenant *tenant;
    pl_ticket ticket;
    void *context;
    void (*refreshed)(void *context);

    bool answering;
    bool answered;

    pl_survey_done *surveyed;
    pl_ticket held_wanted;
    struct pl_scope **scopes; /* they stay allocated while the request exists */
    size_t scope_count;
    size_t scopes_done;
    struct pl_tally *tally;
    struct pl_largest_files largest;

    struct pl_request *prev, *next;
};

struct pl_tenant {
    struct pl_meter *meter;
    uint32_t id;
    bool released;
    const char *why_walked; /* set once it is demoted */
    struct pl_scope *scopes;
    struct pl_gauge *gauges;
    struct pl_request *requests;
    struct pl_tenant *prev, *next;
};

struct pl_meter {
    struct pl_meter_options options;
    struct pl_probes probes;
    struct pl_slot_pool scope_slots, gauge_slots, tenant_slots;
    struct pl_tenant *tenants;
    pl_ticket last_ticket;
    int poll_fd;
    int news_fd; /* the worker's way to wake the caller */

    pthread_mutex_t lock;
    pthread_cond_t work;
    pthread_t worker;
    bool worker_started;
    bool work_pending;
    bool stopping;

    /* The worker's. */
    struct pl_held_search *held_search;
    struct pl_held_files held;
    struct pl_progress held_progress;
    pl_ticket held_urgent; /* someone waits for this one: do not rest first */
    struct pl_sweep sweep;
    int64_t sweep_cost_ns;
    int64_t next_sweep_ns;
    int64_t checked_ns;
    int64_t missed_events;
    int64_t drift_bytes_total;
    int64_t audits_total;
    int64_t walk_cpu_ns_total;
};

static inline struct pl_meter *pl_meter_lock(struct pl_meter *meter)
{
    pthread_mutex_lock(&meter->lock);
    return meter;
}

static inline void pl_meter_unlockp(struct pl_meter **meter)
{
    pthread_mutex_unlock(&(*meter)->lock);
}

/* Holds the lock to the end of the block. */
#define PL_METER_LOCKED(meter)                                                                     \
    PL_AUTO(pl_meter_unlockp)                                                                      \
    __attribute__((unused)) struct pl_meter *locked_ = pl_meter_lock(meter)

/* All of these need the lock. */

uint32_t pl_slot_take(struct pl_slot_pool *pool);
void pl_slot_return(struct pl_slot_pool *pool, uint32_t id);
void pl_meter_wake_caller(struct pl_meter *meter);

int pl_worker_start(struct pl_meter *meter);
void pl_worker_nudge(struct pl_meter *meter);
/* Runs `statement` without the lock, and adds the CPU time that it took to `spent_ns`. */
#define PL_UNLOCKED(meter, spent_ns, statement)                                                    \
    do {                                                                                           \
        pthread_mutex_unlock(&(meter)->lock);                                                      \
        int64_t cost_ns_ = -pl_thread_cpu_ns();                                                    \
        statement;                                                                                 \
        cost_ns_ += pl_thread_cpu_ns();                                                            \
        pthread_mutex_lock(&(meter)->lock);                                                        \
        (spent_ns) += cost_ns_;                                                                    \
        (meter)->walk_cpu_ns_total += cost_ns_;                                                    \
    } while (0)
void pl_progress_start(struct pl_progress *progress, pl_ticket last_ticket);

/* Notices lost events and a full map, and frees what is released. Returns whether it has more to
 * do. */
bool pl_upkeep(struct pl_meter *meter, int64_t now_ns);

struct pl_scope_slot *pl_scope_slot(const struct pl_scope *scope);
struct pl_scan_target pl_scope_scan_target(const struct pl_scope *scope);
struct pl_usage pl_scope_usage(const struct pl_scope *scope);
int pl_scope_start_scan(struct pl_scope *scope);
void pl_scope_demote(struct pl_scope *scope, const char *why);
void pl_scope_release(struct pl_scope *scope);
void pl_scope_destroy(struct pl_scope *scope);

void pl_gauge_remove_member(struct pl_gauge *gauge, struct pl_scope *scope);
/* How far the gauge is from its nearest marks. */
void pl_gauge_room(const struct pl_gauge *gauge, int64_t *room_bytes, int64_t *room_inodes);
void pl_gauge_destroy(struct pl_gauge *gauge);

/* Works on a survey. Returns whether there was anything to do. */
bool pl_request_step(struct pl_request *request);
void pl_request_destroy(struct pl_request *request);
/* Takes no lock from the caller. */
void pl_requests_answer(struct pl_meter *meter);

void pl_tenant_destroy(struct pl_tenant *tenant);
