#include "doctor/places.h"

#include <string.h>

#include "base/quantity.h"
#include "base/text.h"
#include "doctor/trial.h"

/* A filesystem may add a block or two of its own to a file. */
#define TOLERANCE_BYTES (64 * PL_KIB)

static const struct pl_advice untested = { PL_GRADE_WARNING,
                                           "whether writes there are counted is not known",
                                           "run the doctor as root, with 1Mi free there" };
static const struct pl_advice walked = {
    PL_GRADE_WARNING,
    "usage there is found by walking, so a writer is stopped after a delay and not at the limit",
    "keep it on ext4 or XFS, and see that the probes load"
};
static const struct pl_advice miscounted = {
    PL_GRADE_FAILURE, "limits there could be enforced on wrong figures",
    "run the agent with --meter=walk or --mode=observe, and report this kernel and filesystem"
};
static const struct pl_advice walked_wrongly = {
    PL_GRADE_FAILURE, "limits there could be enforced on wrong figures",
    "run the agent with --mode=observe, and report this kernel and filesystem"
};

static bool is_near(int64_t counted, int64_t allocated)
{
    return counted >= allocated && counted <= allocated + TOLERANCE_BYTES;
}

/* A walk looks for a deleted file below its holder's root. A pod's files are there, but ours are
 * not when we reach the node through /proc, so only the probes are tried on one. */
static void judge(struct pl_checkup *checkup, const char *check, const char *place,
                  const struct pl_trial *trial)
{
    struct pl_quantity_text size = pl_size_format(trial->allocated_bytes);
    struct pl_quantity_text counted = pl_size_format(trial->counted_bytes);
    bool is_right = is_near(trial->counted_bytes, trial->allocated_bytes);

    if (*trial->why_walked && is_right)
        pl_checkup_note(checkup, check, &walked,
                        "%s: meter walk, because %s; it found a write of %s", place,
                        trial->why_walked, size.text);
    else if (*trial->why_walked)
        pl_checkup_note(checkup, check, &walked_wrongly,
                        "%s: meter walk counted a write of %s as %s", place, size.text,
                        counted.text);
    else if (is_right && is_near(trial->unlinked_bytes, trial->allocated_bytes))
        pl_checkup_note(checkup, check, NULL, "%s: meter bpf counted a write of %s, deleted or not",
                        place, size.text);
    else
        pl_checkup_note(
            checkup, check, &miscounted,
            "%s: meter bpf counted a write of %s as %s, and as %s once deleted but open", place,
            size.text, counted.text, pl_size_format(trial->unlinked_bytes).text);
}

void pl_checkup_place(const struct pl_site *site, const char *check, const char *path)
{
    PL_AUTO(pl_freep) char *reachable = NULL;
    struct pl_trial trial = { 0 };
    struct pl_error error, place;

    int r = pl_host_path(&site->host, path, &reachable);
    if (r < 0) {
        pl_checkup_note(site->checkup, check, &untested, "%s: %s", path, strerror(-r));
        return;
    }
    const struct pl_mount *mount =
        pl_mounts_holding(&site->mounts, pl_text_after(reachable, site->host.root));
    pl_error_set(&place, 0, "%s (%s)", path, mount ? mount->type : "not in the mount table");

    if (pl_trial_run(site->meter, reachable, &trial, &error) < 0)
        pl_checkup_note(site->checkup, check, &untested, "%s: %s", place.text, error.text);
    else
        judge(site->checkup, check, place.text, &trial);
}
