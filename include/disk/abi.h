/* What the probes of bpf/disk/ share with userspace. */
#pragma once

#include <linux/types.h>

#define PL_WATCHED_DEVICES 3
#define PL_CGROUP_LEVELS 6
#define PL_CGROUP_NAME_BYTES 80

struct pl_write_settings {
    __u32 devices[PL_WATCHED_DEVICES]; /* as the kernel encodes them; 0 for none */
    __u32 round;                       /* each new one renews the writers' allowance of events */
    __u32 pid_namespace;               /* the inode number of the reader's */
};

/* A task was seen writing to a file. */
struct pl_write_event {
    __u64 inode;
    __u64 cgroup_id;
    __u64 bytes;  /* the file held no more than this at the time */
    __u32 device; /* 0 if it is paced, and the file is not on a watched one */
    __u32 generation;
    __u32 weight : 31; /* how many files it stands for */
    __u32 paced : 1;   /* the task has dirtied a few more megabytes, of this file or of others */
    __u32 pid;
    char command[16];
};

/* A cgroup's own name, and then those above it. */
struct pl_cgroup_names {
    char names[PL_CGROUP_LEVELS][PL_CGROUP_NAME_BYTES];
};

_Static_assert(sizeof(struct pl_write_event) == 56, "both sides must agree on the layout");
