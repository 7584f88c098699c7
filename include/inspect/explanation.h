/* All that can be learnt about one pod, living or gone. docs/commands.md describes the JSON. */
#pragma once

#include "inspect/agents.h"

/* What was gathered. Any of it may be NULL. */
struct pl_evidence {
    const char *namespace;
    const char *name;
    bool from_node;   /* the API server was not asked */
    pl_json *pod;     /* from the API server */
    pl_json *events;  /* an array */
    pl_json *reports; /* an array of NodeStorageReports */
    pl_json *usage;   /* from pl_agents_usage() */
    pl_json *history; /* from pl_recorded_pod() */
    pl_json *files;
    pl_json *notes; /* an array of texts: what could not be read */
};

/* Fails only if the pod itself cannot be looked up. Set the namespace and the name first. */
int pl_evidence_gather(const struct pl_agents *agents, bool with_files,
                       struct pl_evidence *evidence, struct pl_error *error);
void pl_evidence_done(struct pl_evidence *evidence);
/* The pod's entry in `usage`, or NULL. A deleted pod of the same name may be there too. */
const pl_json *pl_evidence_usage(const struct pl_evidence *evidence);

/* No I/O. -ENOENT if the evidence shows no trace of the pod. */
int pl_explanation_compile(const struct pl_evidence *evidence, pl_json **ret);
