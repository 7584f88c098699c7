/* What the files of agent/ share. Everything runs on one thread.
 *
 *   resident.c     a pod on this node: from the API and the runtime to a decision
 *   evictor.c      carries a decision out
 *   announce.c     Events and records
 *   relief_loop.c  picks a pod when a disk is filling */
#pragma once

#include <uthash.h>

#include "agent/account.h"
#include "agent/agent.h"
#include "agent/namespaces.h"
#include "agent/recheck.h"
#include "agent/view.h"
#include "node/discovery.h"

struct event;

/* The judge's verdict or relief's choice, in one form. */
struct pl_decision {
    enum pl_action action;
    enum pl_cause cause;
    size_t limit_index; /* unless it is relief */
    int64_t limit;
    int64_t used;
    int64_t available; /* on the filesystem, for relief */
    bool fired;
    bool past_fence;
    struct pl_policy policy;
};

enum pl_eviction_step {
    PL_STEP_IDLE,
    PL_STEP_MEASURING,  /* the pod's files, afresh */
    PL_STEP_RECHECKING, /* its objects, afresh */
    PL_STEP_REQUESTING,
    PL_STEP_WAITING, /* to try again */
    PL_STEP_HOLDING, /* accepted: seeing that it stays so */
};

struct pl_eviction {
    enum pl_eviction_step step;
    enum pl_method method;
    bool committed; /* a process was killed or a request accepted: there is no way back */
    bool sent_mark; /* in a status request, answered or not */
    bool accepted;
    bool inherited; /* from an earlier agent, which may have recorded it */
    bool recorded;
    bool observed;
    int failures;         /* in a row */
    int measurements;     /* under way */
    int surveys;          /* under way */
    int64_t attempt;      /* of the last status that was accepted */
    int64_t seen_attempt; /* of the last that the watch has shown */
    int64_t first_used;   /* when the eviction began */
    int64_t accepted_ns;
    int64_t surveyed_ns;
    int64_t not_before_ns;
    pl_json *findings;
    pl_json *files;
    struct pl_recheck recheck;
    struct pl_kube_call *call;
};

struct pl_resident {
    struct pl_agent *agent;
    char *uid;
    struct pl_pod *pod;
    struct pl_limits limits;
    struct pl_containers containers;
    int64_t container_found_ns; /* the latest */
    bool fence_is_narrow;       /* it signals one container, not the whole pod */
    struct pl_account *account; /* NULL once the pod has ended, or if the node cannot be read */
    struct pl_eviction eviction;
    struct event *timer; /* for a review before the next tick */
    bool deleted;        /* from the API, while its containers still run */
    bool knew_namespace;
    struct pl_labels last_labels; /* of its namespace, which a deleted pod can outlive */
    bool warned;
    bool told_of_deferral;
    int trouble; /* the last error that was logged for it */
    UT_hash_handle hh;
};

#define PL_RELIEF_FILESYSTEMS 3 /* one for each role, at most */

struct pl_relief {
    struct pl_trend bytes[PL_RELIEF_FILESYSTEMS]; /* of what is used, in the report's order */
    struct pl_trend inodes[PL_RELIEF_FILESYSTEMS];
    size_t filesystem_count;

    size_t filesystem; /* this and the cause say what the choice or the wait is for */
    enum pl_cause cause;
    char *chosen_uid;
    int64_t due_ns;

    int64_t evicted_ns; /* 0 unless we are waiting after an eviction */
    int64_t awaited;    /* what is available once the space has come back */
};

struct pl_agent {
    const struct pl_agent_options *options;
    struct pl_kube *kube;
    struct pl_meter *meter;

    char host_root[32];
    char host_mountinfo[32];
    struct pl_layout layout;
    struct pl_error blind; /* why the node cannot be read, or empty */
    struct pl_discovery *discovery;
    char *kubelet_path; /* these three as we open them */
    char *logs_path;
    char *layer_path;

    struct pl_node_policy node;
    struct pl_watch *node_watch;
    struct pl_watch *pod_watch;
    struct pl_namespaces *namespaces;
    struct pl_resident *residents; /* by UID */
    struct pl_relief relief;
    struct pl_agent_counters counters;

    struct pl_reporter *reporter;
    struct pl_server *server;
    struct event *meter_event;
    struct event *discovery_event;
    struct event *tick;
    uint64_t ticks;
};

/* ---- resident.c ---- */

struct pl_resident *pl_resident_find(const struct pl_agent *agent, const char *uid);
int pl_resident_put(struct pl_agent *agent, const pl_json *object);
void pl_resident_remove(struct pl_resident *resident);
/* The pod has left the API. It is removed at once, or by a later call once it has stopped. */
void pl_resident_delete(struct pl_resident *resident);
/* Does nothing if it has the container already. */
void pl_resident_add_container(struct pl_resident *resident, const struct pl_container *container);
void pl_resident_remove_container(struct pl_resident *resident,
                                  const struct pl_container *container);
/* Looks on the node for parts that have come or gone unannounced. */
void pl_resident_rescan(struct pl_resident *resident);

/* As the watches have them. */
struct pl_facts pl_resident_facts(struct pl_resident *resident);
/* The one function behind the first decision and every later one. */
struct pl_decision pl_resident_decide(struct pl_resident *resident, const struct pl_facts *facts);
/* Decides, acts, and moves the fence. Call it whenever anything may have changed. */
void pl_resident_review(struct pl_resident *resident);
/* Kills the processes of its containers. Returns whether any container is left. */
bool pl_resident_stop(struct pl_resident *resident);

/* ---- evictor.c ---- */

void pl_evictor_advance(struct pl_resident *resident, const struct pl_decision *decision);
/* Takes over an eviction that the pod's annotation shows to have begun. */
int pl_evictor_inherit(struct pl_resident *resident);
/* Whether the eviction still needs the pod's account. */
bool pl_evictor_is_busy(const struct pl_eviction *eviction);
void pl_evictor_pod_gone(struct pl_resident *resident);
void pl_evictor_done(struct pl_eviction *eviction);

/* ---- announce.c ---- */

int pl_announce_findings(struct pl_resident *resident, const struct pl_decision *decision,
                         bool fenced, pl_json **ret);
/* Publishes the eviction's record: in an Event, the log and the node's report. */
void pl_announce_record(struct pl_resident *resident, enum pl_outcome outcome);
bool pl_announce_has_record(const struct pl_resident *resident);
void pl_announce_warning(struct pl_resident *resident, const struct pl_decision *decision);
void pl_announce_deferral(struct pl_resident *resident, const struct pl_decision *decision);

/* ---- relief_loop.c ---- */

void pl_relief_tick(struct pl_agent *agent, int64_t now_ns);
/* Replaces the decision if this pod was chosen, its wait is over, and it still qualifies. */
void pl_relief_decide(struct pl_resident *resident, const struct pl_facts *facts,
                      struct pl_decision *decision);

/* ---- sample.c ---- */

/* The reporter's callback. */
int pl_agent_sample(struct pl_sample *sample, void *context);
