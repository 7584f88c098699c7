#include "report/volumes.h"

#include <string.h>

#include <utlist.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/number.h"
#include "base/table.h"
#include "base/text.h"
#include "kube/backoff.h"
#include "report/volume.h"

#define NODE_VOLUME_PREFIX "kubernetes.io/csi/"
#define MAX_LOOKUPS 4
/* Only a look-up shows how an attach or a detach has ended. They thin out as it drags on. */
#define CHANGE_POLL_SHORTEST_NS (250 * PL_MILLISECOND)
#define CHANGE_POLL_LONGEST_NS (30 * PL_SECOND)
/* Volumes that pods want are checked in turn, at about one in this time for the whole node. */
#define SETTLED_POLL_NS PL_MINUTE

struct volume {
    struct pl_volumes *all;
    char *driver;
    char *handle;
    char *persistent_volume;
    struct pl_volume_evidence evidence;
    unsigned new_sightings; /* while a source is being read */
    int64_t changed_ns;
    int64_t unwanted_since_ns;
    bool had_slot;
    int64_t refused_ns; /* as its attachment last said */

    struct pl_kube_call *lookup;
    int64_t lookup_due_ns;
    struct pl_backoff backoff;
    struct volume *next;
};

struct pl_volumes {
    struct pl_kube *kube;
    const char *node_name;
    int64_t stuck_after_ns;
    struct volume *list; /* by driver, then handle */
    int64_t count;
    struct pl_table refusals; /* by driver: of struct refusal */
};

/* An attach that failed for lack of slots, with no detach since. It outlives its volume. */
struct refusal {
    const char *driver;
    int64_t refused_ns;
};

static void volume_free(struct volume *volume)
{
    pl_kube_cancel(&volume->lookup);
    free(volume->driver);
    free(volume->handle);
    free(volume->persistent_volume);
    free(volume);
}

PL_DEFINE_CLEANUP(struct volume *, volume_free)

static int compare(const struct volume *a, const struct volume *b)
{
    return strcmp(a->driver, b->driver) ?: strcmp(a->handle, b->handle);
}

static struct volume *find_or_add(struct pl_volumes *volumes, const char *driver,
                                  const char *handle)
{
    struct volume key = { .driver = (char *)driver, .handle = (char *)handle }, *found;

    LL_SEARCH(volumes->list, found, &key, compare);
    if (found)
        return found;
    PL_AUTO(volume_freep) struct volume *volume = calloc(1, sizeof(*volume));
    if (!volume || !(volume->driver = strdup(driver)) || !(volume->handle = strdup(handle)))
        return NULL;
    volume->all = volumes;
    volume->changed_ns = volume->unwanted_since_ns = pl_monotonic_ns();
    LL_INSERT_INORDER(volumes->list, volume, compare);
    volumes->count++;
    return PL_MOVE(volume);
}

static int note_refusal(struct pl_volumes *volumes, const char *driver, int64_t refused_ns)
{
    struct refusal *refusal = pl_table_get(&volumes->refusals, driver);
    if (!refusal) {
        refusal = calloc(1, sizeof(*refusal));
        if (!refusal || !(refusal->driver = pl_table_add(&volumes->refusals, driver, refusal))) {
            free(refusal);
            return -ENOMEM;
        }
    }
    refusal->refused_ns = pl_max(refusal->refused_ns, pl_min(refused_ns, pl_realtime_ns()));
    return 0;
}

static void forget_refusal(struct pl_volumes *volumes, const char *driver)
{
    free(pl_table_remove(&volumes->refusals, driver));
}

static void follow_attach(struct volume *volume, const pl_json *attachment)
{
    int64_t refused_ns = pl_attachment_refused_ns(attachment);
    bool attached = pl_json_is_true(attachment, "status.attached");

    if (attached && volume->refused_ns)
        forget_refusal(volume->all, volume->driver);
    if (refused_ns && refused_ns != volume->refused_ns &&
        note_refusal(volume->all, volume->driver, refused_ns) < 0)
        return; /* the next look-up tries again */
    volume->refused_ns = refused_ns;
    volume->had_slot |= attached;
}

static void drop_released(struct pl_volumes *volumes)
{
    for (struct volume **link = &volumes->list; *link;) {
        struct volume *volume = *link;
        if (pl_volume_holds_slot(volume->evidence)) {
            link = &volume->next;
            continue;
        }
        *link = volume->next;
        if (volume->had_slot)
            forget_refusal(volumes, volume->driver);
        volume_free(volume);
        volumes->count--;
    }
}

/* ---- Looking up attachments ---- */

static int64_t poll_interval_ns(const struct volume *volume, int64_t now_ns)
{
    if ((volume->evidence.sightings & (PL_SEEN_MOUNTED | PL_SEEN_IN_USE)) &&
        pl_volume_state(volume->evidence) != PL_VOLUME_ATTACHING) {
        int64_t round_ns = volume->all->count * SETTLED_POLL_NS;
        return pl_jitter(round_ns / 2, round_ns + round_ns / 2);
    }
    return pl_min(pl_max((now_ns - volume->changed_ns) / 8, CHANGE_POLL_SHORTEST_NS),
                  CHANGE_POLL_LONGEST_NS);
}

static void learn(struct volume *volume, enum pl_attachment attachment)
{
    int64_t now_ns = pl_monotonic_ns();

    if (attachment != volume->evidence.attachment)
        volume->changed_ns = now_ns;
    volume->evidence.attachment = attachment;
    volume->backoff = (struct pl_backoff){ 0 };
    volume->lookup_due_ns = now_ns + poll_interval_ns(volume, now_ns);
    pl_volumes_poll(volume->all); /* may free it */
}

static void look_up(struct volume *volume, const char *collection, const char *name,
                    pl_kube_done *done)
{
    PL_AUTO(pl_freep)
    char *path = name ? pl_kube_path("/apis/storage.k8s.io/v1/%s/%s", collection, name) : NULL;

    /* If memory runs out the look-up stays due. */
    pl_kube_send(volume->all->kube, &(struct pl_kube_request){ .path = path }, done, volume,
                 &volume->lookup);
}

static bool has_failed(struct volume *volume, const struct pl_kube_response *response)
{
    if (response->error == -ENOENT || (response->error == 0 && response->json))
        return false;
    pl_log(volume->backoff.ceiling_ns ? PL_LOG_DEBUG : PL_LOG_WARNING, 0,
           "volume %s keeps its slot, as its attachment cannot be read: %s", volume->handle,
           response->message);
    volume->lookup_due_ns =
        pl_monotonic_ns() + pl_backoff_next(&volume->backoff, response->retry_after_ns);
    return true;
}

static void on_driver(const struct pl_kube_response *response, void *volume)
{
    /* A driver attaches unless a CSIDriver object says otherwise. */
    const pl_json *required = pl_json_at(response->json, "spec.attachRequired");
    bool attaches = !required || pl_json_is_true(required, "");

    if (!has_failed(volume, response))
        learn(volume, attaches ? PL_ATTACHMENT_ABSENT : PL_ATTACHMENT_NOT_NEEDED);
}

static void on_attachment(const struct pl_kube_response *response, void *context)
{
    struct volume *volume = context;
    unsigned sightings = volume->evidence.sightings;

    if (has_failed(volume, response))
        return;
    if (response->error == 0) {
        const char *name = pl_json_string(response->json, "spec.source.persistentVolumeName");
        pl_text_assign(&volume->persistent_volume, name ?: volume->persistent_volume);
        follow_attach(volume, response->json);
        learn(volume, pl_attachment_from_json(response->json));
    } else if (sightings && !(sightings & PL_SEEN_ON_NODE_OBJECT)) {
        look_up(volume, "csidrivers", volume->driver, on_driver);
    } else {
        learn(volume, PL_ATTACHMENT_ABSENT);
    }
}

void pl_volumes_poll(struct pl_volumes *volumes)
{
    int64_t now_ns = pl_monotonic_ns();
    int in_flight = 0;
    struct volume *volume;

    drop_released(volumes);
    LL_FOREACH (volumes->list, volume)
        in_flight += volume->lookup != NULL;
    LL_FOREACH (volumes->list, volume) {
        if (in_flight >= MAX_LOOKUPS || volume->lookup || now_ns < volume->lookup_due_ns ||
            volume->evidence.attachment == PL_ATTACHMENT_NOT_NEEDED)
            continue;
        PL_AUTO(pl_freep)
        char *name = pl_attachment_name(volume->driver, volume->handle, volumes->node_name);
        look_up(volume, "volumeattachments", name, on_attachment);
        in_flight++;
    }
}

/* ---- Sightings ---- */

static void set_sightings(struct volume *volume, unsigned sightings)
{
    struct pl_volume_evidence *evidence = &volume->evidence;

    if (sightings == evidence->sightings)
        return;
    volume->changed_ns = pl_monotonic_ns();
    if (evidence->sightings & PL_SEEN_WANTED)
        volume->unwanted_since_ns = volume->changed_ns;
    evidence->sightings = sightings;

    /* An answer from before this change says nothing about now. */
    if (evidence->attachment == PL_ATTACHMENT_ABSENT ||
        (evidence->attachment == PL_ATTACHMENT_NOT_NEEDED && (sightings & PL_SEEN_ON_NODE_OBJECT)))
        evidence->attachment = PL_ATTACHMENT_UNKNOWN;
    pl_kube_cancel(&volume->lookup);
    volume->lookup_due_ns = 0;
}

/* Ends the reading of a source. If that failed, sightings are only added. */
static int commit_sightings(struct pl_volumes *volumes, unsigned source, int result)
{
    struct volume *volume;

    LL_FOREACH (volumes->list, volume) {
        unsigned kept = volume->evidence.sightings & ~(result == 0 ? source : 0);
        set_sightings(volume, kept | volume->new_sightings);
        volume->new_sightings = 0;
    }
    pl_volumes_poll(volumes);
    return result;
}

static int sight(struct pl_volumes *volumes, const char *driver, const char *handle,
                 const char *persistent_volume, enum pl_volume_sighting sighting)
{
    struct volume *volume = find_or_add(volumes, driver, handle);
    if (!volume)
        return -ENOMEM;
    volume->new_sightings |= sighting;
    return persistent_volume ? pl_text_assign(&volume->persistent_volume, persistent_volume) : 0;
}

int pl_volumes_set_mounts(struct pl_volumes *volumes, const struct pl_csi_mounts *mounts)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < mounts->count; i++) {
        const struct pl_csi_mount *mount = &mounts->items[i];
        if (mount->driver && !mount->is_inline)
            r = sight(volumes, mount->driver, mount->handle, mount->persistent_volume,
                      mount->published ? PL_SEEN_PUBLISHED : PL_SEEN_STAGED);
    }
    return commit_sightings(volumes, PL_SEEN_MOUNTED, r);
}

/* "kubernetes.io/csi/DRIVER^HANDLE", where the handle may hold anything. */
static int sight_name(struct pl_volumes *volumes, const char *name,
                      enum pl_volume_sighting sighting)
{
    const char *rest = pl_text_after(name, NODE_VOLUME_PREFIX);
    const char *caret = rest ? strchr(rest, '^') : NULL;
    if (!caret)
        return 0;
    PL_AUTO(pl_freep) char *driver = strndup(rest, (size_t)(caret - rest));
    return driver ? sight(volumes, driver, caret + 1, NULL, sighting) : -ENOMEM;
}

int pl_volumes_set_node(struct pl_volumes *volumes, const pl_json *node)
{
    int r = 0;

    PL_JSON_FOREACH (item, pl_json_at(node, "status.volumesInUse"))
        r = r ?: sight_name(volumes, pl_json_string(item, ""), PL_SEEN_IN_USE);
    PL_JSON_FOREACH (item, pl_json_at(node, "status.volumesAttached"))
        r = r ?: sight_name(volumes, pl_json_string(item, "name"), PL_SEEN_ATTACHED);
    return commit_sightings(volumes, PL_SEEN_ON_NODE_OBJECT, r);
}

int pl_volumes_recall(struct pl_volumes *volumes, const struct pl_report *stored)
{
    for (size_t i = 0; i < stored->driver_count; i++) {
        const struct pl_report_driver *driver = &stored->drivers[i];
        if (driver->attach_refused_ns &&
            note_refusal(volumes, driver->name, driver->attach_refused_ns) < 0)
            return -ENOMEM;
        for (size_t j = 0; j < driver->volume_count; j++) {
            struct volume *volume = find_or_add(volumes, driver->name, driver->volumes[j].handle);
            if (!volume)
                return -ENOMEM;
            volume->had_slot |= driver->volumes[j].state != PL_VOLUME_ATTACHING;
            if (driver->volumes[j].problem == PL_VOLUME_ATTACHED_WITHOUT_POD)
                volume->unwanted_since_ns -= volumes->stuck_after_ns;
        }
    }
    pl_volumes_poll(volumes);
    return 0;
}

struct description {
    struct pl_report *report;
    int result;
};

static void describe_refusal(void *value, void *context)
{
    const struct refusal *refusal = value;
    struct description *description = context;
    if (!pl_attach_refusal_holds(refusal->refused_ns, pl_realtime_ns()))
        return;
    struct pl_report_driver *driver = pl_report_ensure_driver(description->report, refusal->driver);
    if (!driver) {
        description->result = -ENOMEM;
        return;
    }
    driver->attach_refused_ns = refusal->refused_ns;
    pl_report_derive_free_slots(driver);
}

int pl_volumes_describe(struct pl_volumes *volumes, struct pl_report *report)
{
    int64_t now_ns = pl_monotonic_ns();
    const struct volume *volume;

    LL_FOREACH (volumes->list, volume) {
        struct pl_report_driver *driver = pl_report_ensure_driver(report, volume->driver);
        struct pl_report_volume *entry =
            driver ? PL_APPEND(driver->volumes, driver->volume_count) : NULL;
        if (!entry || pl_text_assign(&entry->handle, volume->handle) < 0 ||
            pl_text_assign(&entry->persistent_volume, volume->persistent_volume) < 0)
            return -ENOMEM;
        bool overdue = now_ns - volume->unwanted_since_ns >= volumes->stuck_after_ns;
        entry->state = pl_volume_state(volume->evidence);
        entry->problem = pl_volume_problem(volume->evidence, overdue);
        driver->used_slots++;
    }
    struct description description = { .report = report };
    pl_table_visit(&volumes->refusals, describe_refusal, &description);
    return description.result;
}

int pl_volumes_new(struct pl_kube *kube, const char *node_name, int64_t stuck_after_ns,
                   struct pl_volumes **ret)
{
    struct pl_volumes *volumes = calloc(1, sizeof(*volumes));
    if (!volumes)
        return -ENOMEM;
    *volumes = (struct pl_volumes){ .kube = kube,
                                    .node_name = node_name,
                                    .stuck_after_ns = stuck_after_ns };
    *ret = volumes;
    return 0;
}

void pl_volumes_free(struct pl_volumes *volumes)
{
    struct volume *volume, *next;

    if (!volumes)
        return;
    LL_FOREACH_SAFE (volumes->list, volume, next)
        volume_free(volume);
    pl_table_clear(&volumes->refusals, free);
    free(volumes);
}
