/* The largest of the files that are offered to it. */
#pragma once

#include "meter/meter.h"

struct pl_largest_files {
    struct pl_survey_file items[PL_SURVEY_FILES]; /* largest first; they own their paths */
    size_t count;
};

bool pl_largest_files_would_take(const struct pl_largest_files *largest, int64_t bytes);
/* Takes the file's path, whether or not the file is large enough to stay. */
void pl_largest_files_offer(struct pl_largest_files *largest, struct pl_survey_file file);
void pl_largest_files_done(struct pl_largest_files *largest);
