/* From a verdict to a pod that has ended, as a pure state machine. evict/ carries out its effects.
 *
 *   idle -> measuring -> rechecking -> requesting -> ending -> done
 *    ^          ^            |            |   ^
 *  spared       +-------- retrying <------+   |
 *                            +-- once committed
 *
 * Each phase decides again and can spare the pod, until the fence has killed or the API server has
 * accepted. From then the eviction is committed: only requests are repeated, and beside them the
 * pod's processes go through the stages of `enum pl_stop`. */
#pragma once

#include "api/record.h"
#include "enforce/judge.h"

enum pl_method {
    PL_METHOD_STATUS, /* the pod stays, as Failed */
    PL_METHOD_API,    /* the Eviction API */
    PL_METHOD_DELETE, /* only ever a fallback */
};

enum pl_eviction_phase {
    PL_PHASE_IDLE,
    PL_PHASE_SPARED,     /* a pause before it is judged again */
    PL_PHASE_MEASURING,  /* its files, afresh */
    PL_PHASE_RECHECKING, /* its objects, afresh */
    PL_PHASE_REQUESTING,
    PL_PHASE_RETRYING,
    PL_PHASE_ENDING, /* the kubelet has been told */
    PL_PHASE_GONE,   /* from the API, before any request was accepted */
    PL_PHASE_DONE,
    PL_PHASE_COUNT,
};

enum pl_stop {
    PL_STOP_NONE,       /* not committed */
    PL_STOP_ASKED,      /* the kubelet has yet to begin */
    PL_STOP_GRACE,      /* it runs preStop hooks and sends SIGTERM */
    PL_STOP_TERMINATED, /* we have sent SIGTERM too, as a hook can hold the kubelet's back */
    PL_STOP_KILLING,    /* on sight, since the kubelet may restart a container */
    PL_STOP_COUNT,
};

enum pl_request {
    PL_REQUEST_HISTORY,   /* read the workload's earlier evictions */
    PL_REQUEST_DRY_RUN,   /* ask whether budgets allow an eviction */
    PL_REQUEST_CONDITION, /* write the cause, and any wait, on the pod */
    PL_REQUEST_DEADLINE,  /* have the kubelet stop it and then report it Failed */
    PL_REQUEST_UNREADY,   /* for the kubelet, whose last status is held back during a wait */
    PL_REQUEST_RELEASE,   /* once it is Failed, have the kubelet remove its layers and logs */
    PL_REQUEST_EVICT,
    PL_REQUEST_DELETE,
    PL_REQUEST_COUNT,
};

enum pl_record_stage {
    PL_RECORD_NONE,
    PL_RECORD_DUE,
    PL_RECORD_WRITTEN,
};

/* Zeroed, it is idle. Times are monotonic. */
struct pl_eviction_state {
    enum pl_eviction_phase phase;
    int64_t deadline_ns;
    enum pl_method method;
    enum pl_request request; /* the one in flight, or the last */
    int failures;            /* in a row */
    bool accepted;           /* the API server holds the eviction */
    bool answer_lost;        /* so it may, though we do not know */
    int64_t give_up_ns;      /* on the kubelet, while ending */

    enum pl_stop stop;
    int64_t stop_deadline_ns;
    int64_t baseline; /* the pod's excess after a whole measurement; 0 before one */

    enum pl_record_stage record;
    enum pl_outcome outcome;
    int64_t record_ns; /* when it is due */
    bool observed;
    int64_t observed_excess;
    int64_t revision_period_ns; /* of an observation's record */
};

/* How the pod stands at the moment of an event. */
struct pl_standing {
    struct pl_verdict verdict;
    bool partial;       /* some figure is from an unfinished scan */
    bool listing;       /* its largest files are being found */
    bool still_filling; /* it goes for relief, and has since written more than the slack */

    bool has_owner;
    bool running;
    bool stopping; /* the kubelet has begun to stop it */
    bool ready;    /* by its status: the pod or any container is, or it has an address */
    bool ended;
    bool gone; /* from the API, by the watch */
    /* Its object shows that one of our requests took effect. */
    bool marked;
    bool deleted_as_asked;

    int64_t grace_ns;
    int64_t wait_ns; /* that is left before it may be replaced */
};

struct pl_eviction_event {
    enum pl_eviction_event_type {
        PL_EVENT_REVIEWED, /* anything may have changed, or a deadline passed */
        PL_EVENT_MEASURED,
        PL_EVENT_RECHECKED, /* `pod` is from fresh objects */
        PL_EVENT_RECHECK_FAILED,
        PL_EVENT_ACCEPTED,
        PL_EVENT_REFUSED, /* asking again will not help until something changes */
        PL_EVENT_FAILED,
        PL_EVENT_ROLLED_OUT, /* its replacement would have a new template */
        PL_EVENT_COUNT,
    } type;
    struct pl_standing pod;
    enum pl_method method; /* the operator's choice */
    bool draining;         /* the agent is about to exit */
    int64_t retry_after_ns;
};

enum pl_effect {
    PL_EFFECT_MEASURE,
    PL_EFFECT_RECHECK,
    PL_EFFECT_SEND,   /* the next state's `request` */
    PL_EFFECT_CANCEL, /* the recheck or request in flight */
    PL_EFFECT_COUNT_OFFENCE,
    PL_EFFECT_CHECK_OWNER,
    PL_EFFECT_TERMINATE,
    PL_EFFECT_KILL,

    PL_EFFECT_LIST_FILES,
    PL_EFFECT_SNAPSHOT,
    PL_EFFECT_SNAPSHOT_FENCED,
    PL_EFFECT_RESTORE_SNAPSHOT, /* from the pod's annotation */
    PL_EFFECT_RECORD,           /* with the next state's `outcome` */

    PL_EFFECT_LOG_SPARED,
    PL_EFFECT_LOG_FAILURE,
    PL_EFFECT_LOG_FALLBACK,
    PL_EFFECT_COUNT,
};

struct pl_eviction_step {
    struct pl_eviction_state state;
    enum pl_effect effects[PL_EFFECT_COUNT]; /* in order */
    size_t effect_count;
};

struct pl_eviction_step pl_eviction_step(struct pl_eviction_state state,
                                         const struct pl_eviction_event *event, int64_t now_ns);

/* When the next review is due at the latest, or PL_UNLIMITED if it waits for nothing. */
int64_t pl_eviction_deadline(const struct pl_eviction_state *state, int64_t now_ns);

static inline bool pl_eviction_is_committed(const struct pl_eviction_state *state)
{
    return state->stop != PL_STOP_NONE;
}

/* Whether forgetting the pod now would lose an answer or a record. */
bool pl_eviction_is_busy(const struct pl_eviction_state *state);
