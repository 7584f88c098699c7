/* The meter's own structures, for userspace/meter/ and its tests alone.
 *
 * The caller's thread creates things and marks them released. The worker walks, and frees what is
 * released. The settler follows the probes. All hold `lock`, but drop it for anything slow. The
 * settler's own lock is taken first. */
#pragma once

#include <pthread.h>

#include "base/clock.h"
#include "meter/du.h"
#include "meter/scan.h"
#include "meter/trimmer.h"
#include "meter/written.h"

/* Hands out slot numbers round-robin, so that a number rests before it is used again. */
struct pl_slot_pool {
    bool *taken;
    uint32_t count;
    uint32_t last;
};

/* Orders requests and the work that answers them: work answers every ticket issued before it began.
 */
typedef int64_t pl_ticket;

struct pl_progress {
    pl_ticket wanted;
    pl_ticket started;
    pl_ticket finished;
    int64_t finished_ns;
    int64_t cost_ns; /* of the last whole run */
    int64_t spent_ns;
};

struct pl_peak {
    int64_t bytes;      /* certain */
    pl_era_sum claimed; /* by the probes, and yet to be checked */
};

/* A scope is counted by the probes, or walked, or both once it has too many files for them. */
struct pl_scope {
    struct pl_tenant *tenant;
    struct pl_scope_spec spec; /* owns its strings */
    enum pl_filesystem filesystem;
    uint32_t id; /* its slot; 0 if it has none */
    struct pl_group *groups[PL_SCOPE_GROUPS];
    bool released;
    int64_t retired_ns; /* when its slot stopped being live */
    struct pl_proven proven;
    int64_t proven_ns;
    struct pl_known_files known_files;
    int64_t thinned_bytes; /* what its probes no longer follow, as of the last walk */
    struct pl_peak peak;
    const char *why_walked;
    bool whole_tmpfs;
    bool was_trimmed; /* so its slot has all the speculation since */

    struct pl_progress progress; /* of its scans, or of the looks at a whole tmpfs */
    struct pl_scan *scan;
    bool scanned;
    bool auditing;
    bool disturbed;       /* an era began during the last scan */
    uint32_t scanned_era; /* the one in which that scan began */
    bool root_missing;
    int64_t root_checked_ns;
    uint32_t rescans_seen; /* when the scan in progress began */
    uint32_t rescans_answered;
    pl_ticket search_wanted; /* its unlinked files are known once this search has finished */

    struct pl_scope *prev, *next;
};

struct pl_group {
    struct pl_tenant *tenant;
    uint32_t id;
    struct pl_group_member *members;
    size_t member_count;
    struct pl_group_thresholds thresholds;
    struct pl_quota quota;
    struct pl_peak peak;
    struct pl_amount last_read; /* certain */
    int64_t paced_bytes;        /* as the settler last saw it */
    int64_t paced_ns;
    struct pl_group *prev, *next;
};

struct pl_request {
    struct pl_tenant *tenant;
    pl_ticket ticket;
    void *context;
    void (*refreshed)(void *context);

    bool answering;
    bool answered;

    pl_survey_done *surveyed;
    pl_ticket search_wanted;
    struct pl_scope **scopes; /* they stay allocated while the request exists */
    size_t scope_count;
    size_t scopes_done;
    struct pl_du *du;
    struct pl_largest_files largest;

    struct pl_request *prev, *next;
};

struct pl_tenant {
    struct pl_meter *meter;
    uint32_t id;
    bool released;
    struct pl_scope *scopes;
    struct pl_group *groups;
    struct pl_request *requests;
    int quotas; /* groups that have one */

    struct pl_proof *proof; /* its scopes stay allocated while this exists */
    struct pl_progress proof_progress;
    int64_t proof_began_ns;
    int64_t proof_resumes_ns;
    int64_t refreshed_ns; /* when that was last asked for */
    bool proving_again;
    bool was_in_doubt; /* when the last proof began */
    pl_ticket search_wanted;
    int64_t proven_doubt; /* a digest of what was in doubt when the last proof began */

    const char *why_walked; /* set once it has had too many files */
    struct pl_sweep thinning;
    bool is_thinning;
    int64_t thinned_ns;

    struct pl_tenant *prev, *next;
};

struct pl_thread {
    pthread_t id;
    bool started;
};

struct pl_settler {
    struct pl_thread thread;
    pthread_mutex_t lock;
    int nudge_fd;
    struct ring_buffer *alerts;
    struct pl_written_files written;
    int64_t fine_until_ns[PL_FILESYSTEM_COUNT];
    int last_error;
};

struct pl_meter {
    struct pl_meter_options options;
    struct pl_probes probes;
    struct ring_buffer *wakeups;
    struct pl_slot_pool scope_slots, group_slots, tenant_slots;
    struct pl_tenant *tenants;
    pl_ticket last_ticket;
    int poll_fd;
    int news_fd; /* the worker's way to wake the caller */
    struct pl_settler settler;
    struct pl_trimmer trimmer;
    int64_t trimmed_ns;

    pthread_mutex_t lock;
    pthread_cond_t work;
    struct pl_thread worker;
    bool work_pending;
    bool stopping;

    /* The worker's. */
    int64_t step_started_ns; /* 0 between steps */
    struct pl_proc_search *search;
    struct pl_deleted_files deleted;
    struct pl_progress search_progress;
    pl_ticket search_urgent; /* someone waits for this one: do not rest first */
    struct pl_sweep sweep;
    int64_t sweep_cost_ns;
    int64_t next_sweep_ns;
    int64_t skips_checked_ns;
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

/* For the worker: runs `statement` without the lock, and adds its CPU time to `spent_ns`. */
#define PL_UNLOCKED(meter, spent_ns, statement)                                                    \
    do {                                                                                           \
        (meter)->step_started_ns = pl_monotonic_ns();                                              \
        pthread_mutex_unlock(&(meter)->lock);                                                      \
        int64_t cost_ns_ = -pl_thread_cpu_ns();                                                    \
        statement;                                                                                 \
        cost_ns_ += pl_thread_cpu_ns();                                                            \
        pthread_mutex_lock(&(meter)->lock);                                                        \
        (meter)->step_started_ns = 0;                                                              \
        (spent_ns) += cost_ns_;                                                                    \
        (meter)->walk_cpu_ns_total += cost_ns_;                                                    \
    } while (0)

/* ---- These need no lock ---- */

/* Starts it unless it is running. */
int pl_thread_start(struct pl_thread *thread, void *(*run)(void *), void *argument);
/* For a ring buffer whose records only say "look". */
struct ring_buffer *pl_ring_new(const struct pl_probes *probes, const char *name);
bool pl_ring_acknowledge(struct ring_buffer *ring, __u32 *pending);

struct pl_counted pl_slot_read(const struct pl_scope_slot *slot, const struct pl_probes *probes);
/* A claim stands if no probe was skipped before it was made. So take it, notice skips, and only
 * then accept it. The last does all three. */
bool pl_peak_take_claim(struct pl_peak *peak, const pl_era_sum *claim,
                        const struct pl_probes *probes);
void pl_peak_accept_claim(struct pl_peak *peak, const struct pl_probes *probes);
void pl_peak_update(struct pl_peak *peak, const pl_era_sum *claim, const struct pl_probes *probes);

int pl_settler_init(struct pl_meter *meter);
int pl_settler_start(struct pl_meter *meter);
void pl_settler_nudge(struct pl_meter *meter);
void pl_settler_done(struct pl_meter *meter);

/* ---- These must not have it ---- */

void pl_settler_list_unlinked(struct pl_meter *meter, uint32_t scope_id, struct pl_look **looks,
                              size_t *count);
/* Returns 0 when the proof has ended, or else when it can go on. */
int64_t pl_proof_step(struct pl_proof *proof);
void pl_requests_answer(struct pl_meter *meter);

/* ---- These need it ---- */

uint32_t pl_slot_take(struct pl_slot_pool *pool);
void pl_slot_return(struct pl_slot_pool *pool, uint32_t id);
void pl_meter_wake_caller(struct pl_meter *meter);

int pl_worker_start(struct pl_meter *meter);
void pl_worker_nudge(struct pl_meter *meter);
void pl_progress_start(struct pl_progress *progress, pl_ticket last_ticket);
void pl_progress_finish(struct pl_progress *progress);

/* One turn of the worker through everything. */
struct pl_round {
    int64_t now_ns;
    int64_t wake_ns;
    bool busy;
    size_t scans_running;
    int64_t scan_cost_sum_ns;
    double walk_weight_sum;
};

/* If it is not, the worker wakes then. */
bool pl_round_is_due(struct pl_round *round, int64_t due_ns);
void pl_want_search(struct pl_meter *meter, bool urgently);
void pl_tend_scans(struct pl_scope *scope, bool is_in_doubt, struct pl_round *round);
/* Notices skipped probes and a full map, and frees what is released. */
void pl_upkeep(struct pl_meter *meter, struct pl_round *round);

int pl_proof_new(struct pl_tenant *tenant, bool is_in_doubt, struct pl_proof **ret);
void pl_proof_free(struct pl_proof *proof);
bool pl_proof_could_prove_more(const struct pl_proof *proof);
/* Gives the scopes their figures. Returns whether a walked one's have changed. */
bool pl_proof_commit(const struct pl_proof *proof, bool only_if_higher);

struct pl_scope_slot *pl_scope_slot(const struct pl_scope *scope);
bool pl_scope_is_counted(const struct pl_scope *scope);
struct pl_bounds pl_scope_bounds(const struct pl_scope *scope, bool linked_only);
void pl_scope_set_proven(struct pl_scope *scope, const struct pl_proven *proven);
int pl_scope_start_scan(struct pl_scope *scope);
/* From now on it is walked. Its probes go on with its large files until it is retired. */
void pl_scope_demote(struct pl_scope *scope, const char *why);
void pl_scope_retire(struct pl_scope *scope);
void pl_scope_release(struct pl_scope *scope);
void pl_scope_destroy(struct pl_scope *scope);

struct pl_group_slot *pl_group_slot(const struct pl_group *group);
void pl_group_forget_scope(struct pl_group *group, struct pl_scope *scope);
/* What its probes take to be possible. */
int64_t pl_group_counted_bytes(const struct pl_group *group);
/* Lowers `room` to the distance from what is possible to the nearest thresholds. */
void pl_group_room(const struct pl_group *group, struct pl_amount *room);
/* Whether a threshold lies between its bounds. */
bool pl_group_is_in_doubt(const struct pl_group *group);
/* Whether it has certainly passed the threshold that wakes the caller. */
bool pl_group_has_passed(const struct pl_group *group);
void pl_group_destroy(struct pl_group *group);

void pl_group_attach_hooks(const struct pl_group *group);
void pl_tenant_count_quota(struct pl_tenant *tenant, int change);
/* Returns whether a trim has had to wait. */
bool pl_trim_speculation(struct pl_meter *meter, int64_t now_ns);

/* Works on a survey. Returns whether there was anything to do. */
bool pl_request_step(struct pl_request *request);
void pl_request_destroy(struct pl_request *request);

void pl_tenant_destroy(struct pl_tenant *tenant);
