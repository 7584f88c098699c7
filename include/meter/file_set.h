/* A set of files, so that one with several names or holders counts once. */
#pragma once

#include "meter/deleted_open.h"

struct pl_file_set {
    void *tree;
};

/* False if the file was there already, or if memory ran out: either way, do not count it. */
bool pl_file_set_add(struct pl_file_set *set, struct pl_file_id id);
bool pl_file_set_has(const struct pl_file_set *set, struct pl_file_id id);
void pl_file_set_done(struct pl_file_set *set);
