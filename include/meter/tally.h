/* Measures a scope by walking it: the meter where there are no probes, and the source of a survey's
 * largest files. Like the probes' figure, the result errs low. */
#pragma once

#include "meter/held.h"

struct pl_largest_files {
    struct pl_survey_file items[PL_SURVEY_FILES]; /* largest first; they own their paths */
    size_t count;
};

/* Takes the file's path, whether or not the file is large enough to stay. */
void pl_largest_files_offer(struct pl_largest_files *largest, struct pl_survey_file file);
void pl_largest_files_done(struct pl_largest_files *largest);

struct pl_tally_result {
    int64_t bytes;
    int64_t unlinked_bytes;
    int64_t inodes;
};

struct pl_tally;

/* `spec` must outlive the tally. */
int pl_tally_new(const struct pl_scope_spec *spec, struct pl_tally **ret);
void pl_tally_free(struct pl_tally *tally);

/* Does about a millisecond of work. Returns true when the walk has ended. */
bool pl_tally_step(struct pl_tally *tally);

/* Measures the largest files afresh and adds the scope's share of `held`. If `largest` is given,
 * offers it the files. */
struct pl_tally_result pl_tally_finish(struct pl_tally *tally, const struct pl_held_files *held,
                                       struct pl_largest_files *largest);

/* A tmpfs that is all one scope, as a Memory emptyDir is, knows its own usage. */
bool pl_tally_whole_tmpfs(const char *path, struct pl_tally_result *ret);
