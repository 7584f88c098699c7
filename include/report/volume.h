/* What the evidence about one CSI volume means. */
#pragma once

#include "report/report.h"

enum pl_attachment {
    PL_ATTACHMENT_UNKNOWN,
    PL_ATTACHMENT_NOT_NEEDED, /* the driver does not attach */
    PL_ATTACHMENT_ABSENT,
    PL_ATTACHMENT_PENDING,
    PL_ATTACHMENT_ATTACHED,
    PL_ATTACHMENT_DELETING,
};

/* Where the node or its Node object shows the volume. */
enum pl_volume_sighting {
    PL_SEEN_STAGED = 1 << 0,
    PL_SEEN_PUBLISHED = 1 << 1,
    PL_SEEN_IN_USE = 1 << 2,   /* status.volumesInUse */
    PL_SEEN_ATTACHED = 1 << 3, /* status.volumesAttached */
    PL_SEEN_MOUNTED = PL_SEEN_STAGED | PL_SEEN_PUBLISHED,
    PL_SEEN_ON_NODE_OBJECT = PL_SEEN_IN_USE | PL_SEEN_ATTACHED,
    PL_SEEN_WANTED = PL_SEEN_PUBLISHED | PL_SEEN_IN_USE,
};

struct pl_volume_evidence {
    unsigned sightings;
    enum pl_attachment attachment;
};

/* A volume that has been seen keeps its slot until its VolumeAttachment is known to be gone. */
bool pl_volume_holds_slot(struct pl_volume_evidence evidence);
enum pl_volume_state pl_volume_state(struct pl_volume_evidence evidence);
/* `overdue`: no pod has wanted it for longer than a detach should take. */
enum pl_volume_problem pl_volume_problem(struct pl_volume_evidence evidence, bool overdue);

enum pl_attachment pl_attachment_from_json(const pl_json *volume_attachment);
/* When the driver last refused to attach it for lack of slots: 0 if it did not, and
 * PL_ATTACH_REFUSED_UNDATED if the error gives no time. */
int64_t pl_attachment_refused_ns(const pl_json *volume_attachment);
/* The name that Kubernetes gives the VolumeAttachment. NULL when memory runs out. */
char *pl_attachment_name(const char *driver, const char *handle, const char *node_name);
