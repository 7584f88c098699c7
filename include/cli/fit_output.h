#pragma once

#include "fit/manifest.h"
#include "fit/ranking.h"
#include "fit/stuck.h"

struct pl_fit_answer {
    const struct pl_fit_manifest *manifest;
    const struct pl_fit_demand *demand;
    const struct pl_fit_ranking *ranking;
    const struct pl_fit_stuck_claims *stuck;
    struct pl_fit_unchecked unchecked;
    bool from_file;
};

int pl_fit_print_table(const struct pl_fit_answer *answer);
int pl_fit_print_json(const struct pl_fit_answer *answer);
