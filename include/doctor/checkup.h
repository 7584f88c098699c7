/* What `plimsoll doctor` finds. */
#pragma once

#include "base/error.h"
#include "inspect/agents.h"
#include "inspect/terminal.h"

enum pl_grade {
    PL_GRADE_OK,
    PL_GRADE_WARNING, /* Plimsoll works, but does less than it could */
    PL_GRADE_FAILURE,
};

/* What a problem costs, and how to be rid of it. */
struct pl_advice {
    enum pl_grade grade;
    const char *effect;
    const char *fix;
};

struct pl_checkup {
    struct pl_terminal *terminal; /* NULL to gather JSON instead */
    struct pl_json_builder json;  /* with an array open */
    int counts[PL_GRADE_FAILURE + 1];
};

/* `advice` is NULL if all is well. */
__attribute__((format(printf, 4, 5))) void pl_checkup_note(struct pl_checkup *checkup,
                                                           const char *check,
                                                           const struct pl_advice *advice,
                                                           const char *format, ...);

/* This machine as a node or, given a directory, only what `plimsoll run` needs there. */
void pl_checkup_machine(struct pl_checkup *checkup, const char *directory);
void pl_checkup_cluster(struct pl_checkup *checkup, const struct pl_agents *agents);
/* A part of that: the Deployments that steer scheduling. */
void pl_checkup_scheduling(struct pl_checkup *checkup, const struct pl_agents *agents);
