/* The scheduler's requests, and our replies. */
#pragma once

#include "base/json_builder.h"
#include "fit/filter.h"

struct pl_candidate {
    const char *name;
    size_t name_length;
    const pl_json *object;    /* the Node or its name. NULL for a name that needs no escaping */
    struct pl_fit_node *node; /* NULL if the watch has not shown it */
    struct pl_fit_verdict verdict;
    bool is_left_out; /* unchecked, since the shortlist was full */
    int score;
};

static inline bool pl_candidate_passes(const struct pl_candidate *candidate)
{
    return !candidate->is_left_out && candidate->verdict.cause == PL_FIT_FITS;
}

/* The arguments of filter and prioritize. */
struct pl_offer {
    const pl_json *pod;
    bool by_name; /* the scheduler has nodeCacheCapable set */
    struct pl_candidate *candidates;
    size_t count;
    bool is_shortlisted; /* then the reply names only the nodes that are on the list */
    /* What the above point into, where the offer owns it. */
    pl_json *arguments;
    char *names;
};

struct pl_bind_request {
    struct pl_fit_key pod;
    const char *node;
};

/* One node of a preempt call. It borrows from the JSON. */
struct pl_victims {
    const char *node;
    const char **uids;
    size_t count;
    int64_t budget_violations;
};

/* The call's pod, and its mapping of nodes to victims, which may be NULL. */
int pl_preemption_from_json(const pl_json *arguments, const pl_json **ret_pod,
                            const pl_json **ret_nodes, struct pl_error *error);
/* From one member of that mapping. The caller frees `uids`. */
int pl_victims_from_json(const pl_json *member, struct pl_victims *victims);
void pl_victims_add(struct pl_json_builder *json, const struct pl_victims *victims);

int pl_arguments_parse(const char *body, size_t size, pl_json **ret, struct pl_error *error);

int pl_offer_parse(const char *body, size_t size, struct pl_offer *ret, struct pl_error *error);
/* The offer borrows from the JSON. */
int pl_offer_from_json(const pl_json *arguments, struct pl_offer *ret, struct pl_error *error);
void pl_offer_done(struct pl_offer *offer);
int pl_bind_request_from_json(const pl_json *arguments, struct pl_bind_request *ret,
                              struct pl_error *error);

/* New strings. */
int pl_offer_filter_reply(const struct pl_offer *offer, char **ret, size_t *ret_size);
int pl_offer_priority_reply(const struct pl_offer *offer, char **ret, size_t *ret_size);
