/* The filesystems that pods' ephemeral storage lies on. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/mountinfo.h"

#define PL_MAX_DISKS 3

struct pl_disk {
    dev_t device;
    unsigned roles; /* of enum pl_role */
    int64_t capacity_bytes;
    int64_t available_bytes; /* to users other than root, as the kubelet counts it */
    int64_t used_bytes;
    int64_t inodes;
    int64_t inodes_free;
    double growth_bytes_per_second;
};

/* One for each device, nodefs first. */
struct pl_disks {
    struct pl_disk items[PL_MAX_DISKS];
    size_t count;
    int64_t measured_ns;
};

struct pl_disk_paths {
    const char *host_root; /* the start of each path below, which `mounts` lacks */
    const struct pl_mounts *mounts;
    const char *kubelet_root;
    const char *layers; /* like `logs`, taken to lie on nodefs if NULL or missing */
    const char *logs;
};

/* Replaces the last measurement, and carries its growth rates on. */
int pl_disks_measure(struct pl_disks *disks, const struct pl_disk_paths *paths, int64_t now_ns,
                     struct pl_error *error);
/* A moving average over about ten seconds. */
double pl_growth_after(double bytes_per_second, int64_t added_bytes, int64_t elapsed_ns);
