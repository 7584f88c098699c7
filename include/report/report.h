/* A NodeStorageReport as plain structs. The CRD says what each field means. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/json_builder.h"
#include "node/gaps.h"

#define PL_REPORT_API_VERSION "plimsoll.dev/v1alpha1"
#define PL_REPORT_KIND "NodeStorageReport"
#define PL_REPORTS_PATH "/apis/plimsoll.dev/v1alpha1/nodestoragereports"

/* With its metadata, the stored object stays under 64 KiB, not counting the pods' summaries. */
#define PL_REPORT_MAX_STATUS_BYTES ((size_t)60 * 1024)

/* A figure that is not known, which is neither zero nor unlimited. */
#define PL_REPORT_UNKNOWN INT64_C(-1)

/* How long a failed attach keeps a node full. An attacher tries again within five minutes. */
#define PL_ATTACH_REFUSAL_TTL_NS (10 * PL_MINUTE)
#define PL_ATTACH_REFUSED_UNDATED INT64_MAX

/* 0 is no refusal. */
static inline bool pl_attach_refusal_holds(int64_t refused_ns, int64_t now_ns)
{
    return refused_ns && refused_ns > now_ns - PL_ATTACH_REFUSAL_TTL_NS;
}

enum pl_role {
    PL_ROLE_NODEFS = 1 << 0,  /* holds the kubelet's root, and so emptyDirs */
    PL_ROLE_IMAGEFS = 1 << 1, /* holds writable layers */
    PL_ROLE_LOGS = 1 << 2,
};

/* What holds a filesystem. The parts add up to what is used. */
enum pl_disk_part {
    PL_PART_RUNNING_PODS,
    PL_PART_FINISHED_PODS,
    PL_PART_IMAGES,
    PL_PART_UNUSED_IMAGES, /* which the kubelet deletes before it evicts anyone */
    PL_PART_DELETED_OPEN,
    PL_PART_REST,
    PL_PART_COUNT,
};

struct pl_report_filesystem {
    char *device; /* "259:1" */
    unsigned roles;
    int64_t capacity_bytes;
    int64_t available_bytes;
    int64_t inodes; /* 0 where the filesystem has no fixed number */
    int64_t inodes_free;
    int64_t threshold_bytes; /* the kubelet evicts when less is available */
    int64_t threshold_inodes;
    char *threshold_source;
    int64_t pod_bytes;
    int64_t other_bytes;
    int64_t promised_bytes;  /* requested by the included pods, and not yet used */
    int64_t headroom_bytes;  /* free - threshold - promised; may be negative */
    int64_t headroom_inodes; /* free - threshold; means nothing if `inodes` is 0 */
    int64_t growth_bytes_per_second;
    bool has_split;    /* false in the reports of release 0.1.0 */
    bool knows_images; /* if not, they are in the rest */
    int64_t split_bytes[PL_PART_COUNT];
    int64_t unused_image_inodes;
};

enum pl_volume_state {
    PL_VOLUME_UNKNOWN, /* a state that a later release named; it holds a slot like the others */
    PL_VOLUME_ATTACHING,
    PL_VOLUME_ATTACHED,
    PL_VOLUME_MOUNTED,
    PL_VOLUME_DETACHING,
};

enum pl_volume_problem {
    PL_VOLUME_SOUND,
    PL_VOLUME_MOUNTED_WITHOUT_ATTACHMENT,
    PL_VOLUME_ATTACHED_WITHOUT_POD,
};

struct pl_report_volume {
    char *handle;
    char *persistent_volume; /* or NULL */
    enum pl_volume_state state;
    enum pl_volume_problem problem;
};

struct pl_report_driver {
    char *name;
    bool registered; /* false while the CSINode lacks it, as during a restart */
    int64_t limit;   /* PL_UNLIMITED if it advertises none; PL_REPORT_UNKNOWN if never seen */
    int64_t limit_last_seen_ns; /* while not registered: when `limit` last held. Otherwise 0 */
    int64_t attach_refused_ns; /* when an attach failed for lack of slots, which leaves none free */
    int64_t reserved_slots;
    int64_t used_slots; /* more than volume_count if the list was cut to fit */
    int64_t free_slots; /* max(0, limit - reserved - used), or as `limit` if that is no number */
    struct pl_report_volume *volumes;
    size_t volume_count;
};

struct pl_report_consumer {
    char *namespace;
    char *name;
    char *uid;
    int64_t used_bytes;
    int64_t limit_bytes; /* PL_UNLIMITED without one */
};

/* The emptyDirs of a pod whose sizeLimits are more than it requests. */
struct pl_report_peak {
    char *uid;
    int64_t used_bytes;
    int64_t peak_bytes;
};

struct pl_summaries;

struct pl_report {
    char *node_name;
    char *node_uid; /* NULL, with all below empty, until the first status is written */
    int64_t observed_ns;
    int64_t expires_ns;
    char *meter;    /* "bpf", "walk" or "mixed" */
    bool isolation; /* the kubelet's localStorageCapacityIsolation */

    struct pl_report_filesystem *filesystems;
    size_t filesystem_count;
    char **included_pods; /* UIDs, sorted: the pods whose promises the figures hold */
    size_t included_pod_count;
    struct pl_report_driver *drivers;
    size_t driver_count;
    struct pl_report_consumer *consumers; /* largest first */
    size_t consumer_count;
    struct pl_gaps gaps;          /* written, but not read back */
    struct pl_report_peak *peaks; /* highest first */
    size_t peak_count;
    int64_t log_retention_bytes;          /* for each container; 0 if it is not known */
    const struct pl_summaries *summaries; /* the agent's, or NULL. Printed, but not read back */
    pl_json *evictions;                   /* an array of records, newest first, or NULL */
};

/* From the whole object. Fields and values that a later release adds are passed over. */
int pl_report_from_json(const pl_json *object, struct pl_report **ret, struct pl_error *error);
/* Its `status` as text, cut to PL_REPORT_MAX_STATUS_BYTES. No count or figure changes. */
int pl_report_print_status(const struct pl_report *report, char **ret);
void pl_report_free(struct pl_report *report);
PL_DEFINE_CLEANUP(struct pl_report *, pl_report_free)
/* Frees the consumers and the evictions, for a cache that has no use for them. */
void pl_report_drop_details(struct pl_report *report);

/* For whoever builds a report: these fill in the fields that follow from the others. */
void pl_report_derive_headroom(struct pl_report_filesystem *fs);
void pl_report_derive_free_slots(struct pl_report_driver *driver);
void pl_report_sort_pods(struct pl_report *report);
/* The driver of that name, added with an unknown limit if it is new. NULL when memory runs out. */
struct pl_report_driver *pl_report_ensure_driver(struct pl_report *report, const char *name);

/* NULL if there is none. */
const struct pl_report_filesystem *pl_report_filesystem(const struct pl_report *report,
                                                        enum pl_role role);
const struct pl_report_driver *pl_report_driver(const struct pl_report *report, const char *name);
const struct pl_report_peak *pl_report_peak(const struct pl_report *report, const char *uid);
bool pl_report_includes_pod(const struct pl_report *report, const char *uid);

/* Their spellings in JSON. A sound volume's problem is NULL. */
const char *pl_role_name(enum pl_role role);
const char *pl_volume_state_name(enum pl_volume_state state);
const char *pl_volume_problem_name(enum pl_volume_problem problem);

/* What a pod may take of a filesystem with these roles. The agent and the fit engine must agree
 * on it: emptyDirs get their limits, and what is left of the request goes to the layers. */
static inline int64_t pl_report_promise(unsigned roles, int64_t request_bytes,
                                        int64_t empty_dir_limit_bytes)
{
    int64_t bytes = roles & PL_ROLE_NODEFS ? empty_dir_limit_bytes : 0;
    if ((roles & PL_ROLE_IMAGEFS) && request_bytes > empty_dir_limit_bytes)
        bytes += request_bytes - empty_dir_limit_bytes;
    return bytes;
}

/* What is available, or would be once the kubelet had deleted the unused images. */
int64_t pl_report_free_bytes(const struct pl_report_filesystem *filesystem);
int64_t pl_report_free_inodes(const struct pl_report_filesystem *filesystem);

/* Its key in a `split`, such as "runningPods". */
const char *pl_disk_part_name(enum pl_disk_part part);
/* Whether the filesystem has a figure for it. */
bool pl_report_knows_part(const struct pl_report_filesystem *filesystem, enum pl_disk_part part);
/* Adds the object `split` to an open object, if there is one. */
void pl_report_add_split(struct pl_json_builder *json,
                         const struct pl_report_filesystem *filesystem);

/* What placement should leave free. Where the kubelet's thresholds are unknown, its defaults are
 * the safer guess. Nothing may be evicted on these. */
int64_t pl_report_margin_bytes(const struct pl_report_filesystem *filesystem);
int64_t pl_report_margin_inodes(const struct pl_report_filesystem *filesystem);
