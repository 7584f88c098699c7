/* Measures a scope by walking it, and proves a figure for the moment when the walk began.
 *
 * A walk takes time, and space can move from a file that it has counted to one that it has yet to
 * reach. So it counts a file only if its ctime shows no change since the start. Files that the last
 * walk found large or changing are known by name, and are read at the start instead, in quick
 * succession and several times over. The least reading of each stands. */
#pragma once

#include "meter/bounds.h"
#include "meter/file_set.h"
#include "meter/largest.h"

struct pl_known_file;

/* What one walk of a scope hands to the next. */
struct pl_known_files {
    struct pl_known_file *items;
    size_t count;
    struct pl_file_set directories; /* of a scope that is not sealed */
    int64_t since_ns;               /* when that walk began; 0 before the first */
};

void pl_known_files_done(struct pl_known_files *files);

/* All of it must outlive the walk. */
struct pl_du_options {
    const struct pl_scope_spec *spec;
    uint32_t scope_id;
    int64_t started_ns;               /* from pl_du_clock_ns() */
    bool flush_staged;                /* starts writeback where that would settle a doubt */
    struct pl_largest_files *largest; /* if not NULL, is offered each file */
};

/* The clock that files' times come from. */
int64_t pl_du_clock_ns(void);

struct pl_du;

/* Takes the known files, if any are given, and the scope's share of `deleted`, which must last
 * until the last round has been read. */
int pl_du_new(const struct pl_du_options *options, struct pl_known_files *known,
              const struct pl_deleted_files *deleted, struct pl_du **ret);
void pl_du_free(struct pl_du *du);

/* Call it with each round in turn, before the first step. */
#define PL_DU_ROUNDS 3
void pl_du_read_known(struct pl_du *du, int round);

/* Does about a millisecond of work. Returns true when the walk has ended. */
bool pl_du_step(struct pl_du *du);

struct pl_proven pl_du_result(const struct pl_du *du);
/* Returns whether a walk that starts with them could prove more. */
bool pl_du_hand_over(struct pl_du *du, struct pl_known_files *ret);

/* A tmpfs that is all one scope, as a Memory emptyDir is, knows its own usage. */
bool pl_du_whole_tmpfs(const char *path, struct pl_proven *ret);
