/* Hears of each review of a pod, runs its state machine, and carries the effects out. */
#pragma once

#include "evict/records.h"
#include "evict/relief.h"

struct pl_evictor_options {
    enum pl_method method;
    struct pl_relief_options relief;
};

struct pl_eviction;

/* It must not move. */
struct pl_evictor {
    const struct pl_evictor_options *options;
    struct pl_kube *kube;
    struct pl_eviction_counters counters;
    struct pl_records records;
    struct pl_relief relief;
    struct pl_eviction *evictions; /* by the pod's UID */
    bool draining;                 /* it begins no eviction, and holds no record back */
};

/* The arguments must outlive it. */
void pl_evictor_init(struct pl_evictor *evictor, const struct pl_evictor_options *options,
                     const char *node_name, struct pl_kube *kube, struct pl_reporter *reporter,
                     const struct pl_disk_monitor *disks);
/* Forget every pod first. */
void pl_evictor_done(struct pl_evictor *evictor);

void pl_evictor_review(struct pl_evictor *evictor, struct pl_tracked_pod *pod,
                       const struct pl_facts *facts, const struct pl_judgement *judgement);
void pl_evictor_forget(struct pl_evictor *evictor, const char *uid);
/* Whether an exit now would lose nothing. */
bool pl_evictor_is_drained(const struct pl_evictor *evictor);
