#include "report/volume.h"

#include <string.h>

#include <openssl/sha.h>

#include "base/text.h"

#define GRPC_RESOURCE_EXHAUSTED 8

static bool has_attachment(struct pl_volume_evidence evidence)
{
    return evidence.attachment != PL_ATTACHMENT_ABSENT &&
           evidence.attachment != PL_ATTACHMENT_NOT_NEEDED;
}

bool pl_volume_holds_slot(struct pl_volume_evidence evidence)
{
    return evidence.sightings || has_attachment(evidence);
}

enum pl_volume_state pl_volume_state(struct pl_volume_evidence evidence)
{
    bool in_use = evidence.sightings & PL_SEEN_IN_USE;

    if (evidence.sightings & PL_SEEN_MOUNTED)
        return PL_VOLUME_MOUNTED;
    if (evidence.attachment == PL_ATTACHMENT_DELETING || (!in_use && !has_attachment(evidence)))
        return PL_VOLUME_DETACHING;
    if (evidence.attachment == PL_ATTACHMENT_ATTACHED || (evidence.sightings & PL_SEEN_ATTACHED))
        return PL_VOLUME_ATTACHED;
    return in_use || evidence.attachment == PL_ATTACHMENT_PENDING ? PL_VOLUME_ATTACHING
                                                                  : PL_VOLUME_DETACHING;
}

enum pl_volume_problem pl_volume_problem(struct pl_volume_evidence evidence, bool overdue)
{
    if ((evidence.sightings & PL_SEEN_MOUNTED) && evidence.attachment == PL_ATTACHMENT_ABSENT)
        return PL_VOLUME_MOUNTED_WITHOUT_ATTACHMENT;
    if (overdue && !(evidence.sightings & PL_SEEN_WANTED) &&
        evidence.attachment != PL_ATTACHMENT_NOT_NEEDED)
        return PL_VOLUME_ATTACHED_WITHOUT_POD;
    return PL_VOLUME_SOUND;
}

enum pl_attachment pl_attachment_from_json(const pl_json *volume_attachment)
{
    if (pl_json_at(volume_attachment, "metadata.deletionTimestamp"))
        return PL_ATTACHMENT_DELETING;
    return pl_json_is_true(volume_attachment, "status.attached") ? PL_ATTACHMENT_ATTACHED
                                                                 : PL_ATTACHMENT_PENDING;
}

/* The code is recorded only behind a feature gate, but the message always names it. */
int64_t pl_attachment_refused_ns(const pl_json *volume_attachment)
{
    const pl_json *error = pl_json_at(volume_attachment, "status.attachError");
    int64_t refused_ns;

    if (pl_json_is_true(volume_attachment, "status.attached") ||
        (pl_json_integer_or(error, "errorCode", 0) != GRPC_RESOURCE_EXHAUSTED &&
         !strstr(pl_json_string_or(error, "message", ""), "code = ResourceExhausted")))
        return 0;
    return pl_time_parse(pl_json_string_or(error, "time", ""), &refused_ns) < 0
               ? PL_ATTACH_REFUSED_UNDATED
               : refused_ns;
}

char *pl_attachment_name(const char *driver, const char *handle, const char *node_name)
{
    PL_AUTO(pl_freep) char *joined = pl_text_format("%s%s%s", handle, driver, node_name);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[2 * sizeof(digest) + 1];

    if (!joined || !SHA256((const unsigned char *)joined, strlen(joined), digest))
        return NULL;
    for (size_t i = 0; i < sizeof(digest); i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    return pl_text_format("csi-%s", hex);
}
