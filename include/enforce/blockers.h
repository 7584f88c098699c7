/* What stands in the way of evicting a pod. */
#pragma once

#include "kube/pod.h"

#define PL_BUDGETS_PATH "/apis/policy/v1/namespaces/%s/poddisruptionbudgets"

/* A PodDisruptionBudget. */
struct pl_budget {
    char *uid;
    char *description; /* as a blocker: "PodDisruptionBudget web" */
    pl_json *selector;
    bool used_up; /* it allows no disruption, or its status is behind its spec */
    bool lets_unready_go;
};

struct pl_budgets {
    struct pl_budget *items;
    size_t count;
};

/* Adds a budget, or replaces the one with its UID. */
int pl_budgets_put(struct pl_budgets *budgets, const pl_json *object);
void pl_budgets_remove(struct pl_budgets *budgets, const char *uid);
void pl_budgets_done(struct pl_budgets *budgets);

/* The first blocker, for a person, or NULL. `budgets` are those of the pod's namespace. */
const char *pl_blocker(const struct pl_pod *pod, const struct pl_budgets *budgets, int64_t now_ns);
