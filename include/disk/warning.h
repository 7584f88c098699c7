/* When to warn that a disk will reach the kubelet's threshold: once, and not for a passing burst.
 * It does no I/O and has no clock. */
#pragma once

#include "base/json.h"
#include "kube/pod.h"

/* Zeroed, it has seen nothing. */
struct pl_warning_state {
    int64_t filling_seconds; /* without its pauses */
    int64_t last_filling_ns;
    bool has_warned;
};

/* In bytes or in inodes. */
struct pl_disk_outlook {
    int64_t room; /* above the threshold, with the images that can be deleted */
    int64_t growth_per_second;
    int64_t latest_growth_per_second; /* in the last second alone */
};

/* Call it each second. True if the warning is due now. */
bool pl_warning_step(struct pl_warning_state *state, struct pl_disk_outlook outlook,
                     int64_t now_ns);

/* The Event's note, as a new string or NULL. `growers` is an array, as api/grower.h writes them. */
char *pl_warning_text(const char *disk, struct pl_disk_outlook outlook, const pl_json *growers);
/* The same for inodes. `pod` is the one that takes them fastest, or NULL. */
char *pl_warning_text_on_inodes(const char *disk, struct pl_disk_outlook outlook,
                                const struct pl_pod *pod, int64_t pods_pace);
