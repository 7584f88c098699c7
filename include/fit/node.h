/* A node: the objects that name it, and the totals that the filters read. */
#pragma once

#include "fit/catalog.h"
#include "kube/selector.h"
#include "report/report.h"

/* What a pod is taken to need, as it cannot say: directories, logs and a small layer. */
#define PL_FIT_POD_INODES 1000
#define PL_FIT_MAX_NODE_RESOURCES 4096

/* A pod that has not ended. It is on a node, or has a reservation there, or is on none. */
struct pl_fit_resident {
    const char *uid;
    struct pl_fit_pod pod;
    struct pl_fit_node *node;
    struct pl_fit_resident *prev, *next; /* on that node */
    int64_t reserved_until_ns;           /* 0 unless its place there is only a reservation */
    int64_t known_until_ns;              /* 0 once the watch has shown the pod */
    bool is_binding;        /* the reservation is that of a bind, which may have gone through */
    char *nominated_node;   /* where pods are being evicted to make room for it, or NULL */
    int64_t unlikely_bytes; /* of its sizeLimits, by the evidence: see fit/ceiling.h */
};

struct pl_fit_attachment {
    const struct pl_fit_name *attacher;
    char *volume_name;           /* or NULL */
    struct pl_fit_volume volume; /* of one that has its volume inline */
    bool attached;
    int64_t refused_ns; /* see pl_attachment_refused_ns() */
    struct pl_fit_node *node;
    struct pl_fit_attachment *prev, *next;
};

/* An attach that failed for lack of slots, with no detach since. It outlives its attachment. */
struct pl_fit_attach_refusal {
    const struct pl_fit_name *driver;
    int64_t refused_ns;
};

struct pl_fit_limit {
    const struct pl_fit_name *driver;
    int64_t count; /* or PL_UNLIMITED */
};

struct pl_fit_node_facts {
    struct pl_fit_resources allocatable;
    int64_t max_pods;
    bool has_storage; /* false where the kubelet has storage isolation off */
    bool cordoned;
    char *uid;
    pl_json *labels;
    struct pl_label_filter label_filter;
    pl_json *taints;
};

struct pl_fit_csi_facts {
    struct pl_fit_limit *limits;
    size_t limit_count;
    bool opted_in; /* to PL_FIT_OPT_IN_PLUGIN */
};

struct pl_fit_disk {
    unsigned roles;
    int64_t size_bytes; /* what pods could have if it held nothing else */
    int64_t free_bytes; /* before the kubelet's threshold; may be negative */
    int64_t promised_bytes;
    int64_t ceiling_bytes; /* charged for sizeLimits above requests */
    int64_t inodes;        /* 0 if they cannot run out, or are not known */
    int64_t headroom_inodes;
};

/* One disk, or the node's and the image disk. */
struct pl_fit_disks {
    size_t count;
    struct pl_fit_disk items[2];
};

/* Who says that a volume takes a slot. */
enum pl_fit_witness {
    PL_FIT_BY_POD = 1 << 0,
    PL_FIT_BY_ATTACHMENT = 1 << 1,
    PL_FIT_BY_IN_TREE_ATTACHMENT = 1 << 2, /* which the scheduler overlooks */
    PL_FIT_BY_REPORT = 1 << 3,
    PL_FIT_AS_ATTACHED = 1 << 4, /* one of them says that it has got its slot */
};
#define PL_FIT_BY_API (PL_FIT_BY_POD | PL_FIT_BY_ATTACHMENT | PL_FIT_BY_IN_TREE_ATTACHMENT)

struct pl_fit_held {
    struct pl_fit_volume volume; /* first, for pl_fit_volume_compare(); the handle is borrowed */
    unsigned witnesses;
};

struct pl_fit_slot_count {
    int64_t limit; /* PL_UNLIMITED, or PL_REPORT_UNKNOWN if the driver is not there */
    int64_t used;
};

struct pl_fit_slots {
    const struct pl_fit_name *driver;
    struct pl_fit_slot_count upstream; /* as the scheduler counts */
    struct pl_fit_slot_count api;      /* all that the API's objects show */
    struct pl_fit_slot_count measured; /* with the report */
    int64_t limit_seen_ns; /* when the measured limit last held, if the driver is away; or 0 */
    int64_t refused_ns;    /* of the last attach that failed for lack of slots, or 0 */
};

struct pl_fit_totals {
    /* What the extender reads for each node comes first, in few cache lines. */
    int64_t observed_ns; /* of the report, if measured.count is not 0 */
    int64_t expires_ns;
    struct pl_fit_slots *slots;
    size_t slots_count;
    struct pl_fit_disks measured;

    int64_t pod_count;
    struct pl_fit_resources requested;
    pl_amount scored_cpu;
    pl_amount scored_memory;
    struct pl_fit_disks allocatable;
    struct pl_fit_held *held; /* sorted */
    size_t held_count;
};

struct pl_fit_node {
    bool exists; /* false while only other objects name it */
    struct pl_fit_totals totals;
    struct pl_fit_node_facts facts;
    struct pl_fit_csi_facts csi;

    const char *name;
    size_t index; /* in the cluster; it passes to another node once this one is gone */
    struct pl_report *report;
    struct pl_fit_resident *residents;
    struct pl_fit_attachment *attachments;
    struct pl_fit_attach_refusal *refusals;
    size_t refusal_count;
    struct pl_fit_capacity **capacities; /* those that reach it */
    size_t capacity_count;
};

int pl_fit_node_facts_from_json(struct pl_table *names, const pl_json *object,
                                struct pl_fit_node_facts *ret, struct pl_error *error);
void pl_fit_node_facts_done(struct pl_fit_node_facts *facts);
int pl_fit_csi_facts_from_json(struct pl_table *names, const pl_json *object,
                               struct pl_fit_csi_facts *ret);

static inline pl_fit_readers pl_fit_reader(size_t node_index)
{
    return (pl_fit_readers)1 << node_index % 64;
}

static inline int64_t pl_fit_headroom(const struct pl_fit_disk *disk)
{
    return pl_amount_clamp((pl_amount)disk->free_bytes - disk->promised_bytes -
                           disk->ceiling_bytes);
}
