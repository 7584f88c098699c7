/* Finds, in the background, what the meter does not count and can yet be named: images, what
 * finished pods have left, and deleted files that are still open. */
#pragma once

#include "api/scope.h"
#include "base/error.h"
#include "images/store.h"
#include "meter/deleted_open.h"
#include "node/host.h"

/* A finished pod's layer or logs. */
struct pl_leftover {
    struct pl_scope_info info;
    char *name; /* the info's */
    char *path;
    int64_t bytes;
    int64_t inodes;
};

struct pl_finished_pod {
    char *logs; /* its directory, as this process opens it */
    struct pl_leftover *leftovers;
    size_t leftover_count;
};

struct pl_census_question {
    struct pl_host host;
    char *layers;       /* as for images/runtimes.h, or NULL */
    char *kubelet_root; /* as this process opens it */
    int64_t image_minimum_age_ns;
    struct pl_table finished; /* from pl_census_ask_about() */
    bool is_awaited;          /* someone is looking, or there is news: search /proc sooner */
};

/* `logs` is taken, even on failure. */
int pl_census_ask_about(struct pl_census_question *question, const char *node_uid, char *logs);
void pl_census_question_done(struct pl_census_question *question);

struct pl_deleted_size {
    const struct pl_deleted_file *file;
    int64_t bytes;
};

struct pl_census_answer {
    bool is_taken;
    struct pl_error images_problem;
    bool knows_images;
    struct pl_image_usage images;
    struct pl_table finished;        /* of struct pl_finished_pod, by the UID on the node */
    struct pl_deleted_size *deleted; /* largest first */
    size_t deleted_count;
};

struct pl_census;

int pl_census_new(struct pl_census **ret);
void pl_census_free(struct pl_census *census);

/* Collects the answer if there is a new one, and tells whether it is time to ask again. */
bool pl_census_poll(struct pl_census *census, int64_t now_ns);
/* Takes what the question holds. */
int pl_census_start(struct pl_census *census, struct pl_census_question *question);
/* The latest. It is empty at first, and valid until the next poll. */
const struct pl_census_answer *pl_census_answer(const struct pl_census *census);
