/* A grower is whoever has lately added to a disk: a pod, a systemd unit or a process. */
#pragma once

#include "base/json_builder.h"
#include "meter/meter.h"

/* For each disk. */
#define PL_GROWERS_LISTED 10

struct pl_view_grower {
    const char *device;
    unsigned roles;
    const char *kind;      /* "pod", "unit" or "process" */
    const char *namespace; /* a pod's, else NULL */
    const char *name;
    struct pl_process process; /* the latest to write outside pods' own scopes */
    int64_t growth_bytes_per_second;
    int64_t grown_bytes;                     /* in the last ten minutes */
    int64_t outside_growth_bytes_per_second; /* these two are the parts outside pods' own scopes */
    int64_t outside_bytes;
};

/* Adds its fields to an open object. They name no file. */
void pl_grower_add_json(struct pl_json_builder *json, const struct pl_view_grower *grower);

struct pl_grower_text {
    char text[400];
};

/* From that object: "pod ci/build-7", "unit backup.service" or "process dd (PID 412)". */
struct pl_grower_text pl_grower_format(const pl_json *grower);
