/* Proves what all of a tenant's scopes held at one moment, where the probes cannot: in walked
 * scopes, in unlinked files, and in blocks that XFS leaves unexplained. */
#include <string.h>
#include <utlist.h>

#include "meter/calls.h"
#include "meter/state.h"

/* The kernel can keep a closed file's dentry for a moment, as after asynchronous I/O. A file that
 * still has one this much later was truly open. */
#define GRACE_NS (200 * PL_MILLISECOND)

struct subject {
    struct pl_scope *scope;
    struct pl_scope_slot *slot; /* NULL if the probes do not count it */
    bool is_walked;
    bool is_scanned; /* so we may be the ones who hold its removed directories */
    struct pl_du *du;
    struct pl_amount linked; /* by the probes */
    struct pl_look *unlinked;
    size_t unlinked_count;
    struct pl_proven proven;
};

struct pl_proof {
    struct pl_meter *meter;
    size_t count;
    size_t walked_count;
    bool is_in_doubt;
    int64_t started_ns; /* 0 until the first step */
    bool waits_for_grace;
    bool could_prove_more;
    struct subject subjects[];
};

/* A walk settles what a scan cannot: XFS's blocks, and a tree that is never left in peace. */
static bool needs_walk(const struct pl_scope *scope, bool is_in_doubt)
{
    if (scope->why_walked)
        return true;
    return is_in_doubt &&
           (PL_ONCE(pl_scope_slot(scope)->unexplained_bytes) > 0 || scope->disturbed);
}

int pl_proof_new(struct pl_tenant *tenant, bool is_in_doubt, struct pl_proof **ret)
{
    struct pl_scope *scope;
    size_t count;
    DL_COUNT(tenant->scopes, scope, count);
    struct pl_proof *proof = calloc(1, sizeof(*proof) + count * sizeof(*proof->subjects));
    if (!proof)
        return -ENOMEM;
    proof->meter = tenant->meter;
    proof->is_in_doubt = is_in_doubt;

    DL_FOREACH (tenant->scopes, scope) {
        if (scope->released || scope->whole_tmpfs)
            continue;
        struct subject *subject = &proof->subjects[proof->count++];
        subject->scope = scope;
        subject->slot = pl_scope_is_counted(scope) ? pl_scope_slot(scope) : NULL;
        subject->is_walked = needs_walk(scope, is_in_doubt);
        subject->is_scanned = scope->scan;
    }
    *ret = proof;
    return 0;
}

void pl_proof_free(struct pl_proof *proof)
{
    if (!proof)
        return;
    for (size_t i = 0; i < proof->count; i++) {
        pl_du_free(proof->subjects[i].du);
        free(proof->subjects[i].unlinked);
    }
    free(proof);
}

/* Taken before the other readings and after them, so that space that moves is not seen twice. */
static void read_linked(struct pl_proof *proof, bool is_first)
{
    for (struct subject *subject = proof->subjects; subject < proof->subjects + proof->count;
         subject++) {
        if (!subject->slot)
            continue;
        struct pl_amount now = pl_slot_read(subject->slot, &proof->meter->probes).certain;
        subject->linked.bytes = is_first ? now.bytes : pl_min(subject->linked.bytes, now.bytes);
        subject->linked.inodes = is_first ? now.inodes : pl_min(subject->linked.inodes, now.inodes);
    }
}

static void prepare(struct pl_proof *proof, struct subject *subject, int64_t clock_ns)
{
    struct pl_scope *scope = subject->scope;
    struct pl_du_options options = { &scope->spec, scope->id, clock_ns, proof->is_in_doubt, NULL };

    if (subject->slot && PL_ONCE(subject->slot->inodes) > 0)
        pl_settler_list_unlinked(proof->meter, scope->id, &subject->unlinked,
                                 &subject->unlinked_count);
    /* A proof that lacks a scope is not committed. */
    if (subject->is_walked &&
        pl_du_new(&options, &scope->known_files, &proof->meter->deleted, &subject->du) < 0)
        subject->scope = NULL;
}

static void begin(struct pl_proof *proof)
{
    struct subject *subject, *end = proof->subjects + proof->count;
    pl_meter_settle(proof->meter);
    int64_t clock_ns = pl_du_clock_ns();
    for (subject = proof->subjects; subject < end; subject++)
        prepare(proof, subject, clock_ns);

    read_linked(proof, true);
    for (subject = proof->subjects; subject < end; subject++) {
        pl_call_settle(&proof->meter->probes, subject->unlinked, subject->unlinked_count);
        for (size_t i = 0; i < subject->unlinked_count; i++)
            proof->waits_for_grace |= subject->unlinked[i].open;
    }
    for (int round = 0; round < PL_DU_ROUNDS; round++)
        for (subject = proof->subjects; subject < end; subject++)
            if (subject->du)
                pl_du_read_known(subject->du, round);

    /* A probe that was skipped before the first reading makes the second one 0. */
    pl_probes_notice_skips(&proof->meter->probes);
    read_linked(proof, false);
    proof->started_ns = pl_monotonic_ns();
}

static struct pl_proven prove_by_probes(const struct pl_proof *proof, const struct subject *subject)
{
    struct pl_proven proven = { .linked_bytes = subject->linked.bytes,
                                .inodes = subject->linked.inodes };
    struct pl_look again[PL_BATCH_MAX];

    for (size_t first = 0; first < subject->unlinked_count; first += PL_BATCH_MAX) {
        const struct pl_look *earlier = &subject->unlinked[first];
        size_t count = (size_t)pl_min((int64_t)(subject->unlinked_count - first), PL_BATCH_MAX);
        memcpy(again, earlier, count * sizeof(*again));
        pl_call_settle(&proof->meter->probes, again, count);

        for (size_t i = 0; i < count; i++) {
            if (!earlier[i].open || !again[i].open ||
                again[i].generation != earlier[i].generation ||
                (again[i].directory && subject->is_scanned))
                continue;
            proven.unlinked_bytes += pl_min(earlier[i].bytes, again[i].bytes);
            proven.inodes++;
        }
    }
    return proven;
}

static int64_t total_bytes(const struct pl_proven *proven)
{
    return proven->linked_bytes + proven->unlinked_bytes;
}

static void conclude(struct pl_proof *proof, struct subject *subject)
{
    subject->proven = prove_by_probes(proof, subject);
    if (!subject->du)
        return;

    struct pl_proven walked = pl_du_result(subject->du);
    proof->could_prove_more |= pl_du_hand_over(subject->du, &subject->scope->known_files);
    if (total_bytes(&walked) >= total_bytes(&subject->proven))
        subject->proven = walked;
    else
        subject->proven.inodes = pl_max(subject->proven.inodes, walked.inodes);
    subject->proven.counted_bytes = subject->linked.bytes;
    pl_du_free(PL_MOVE(subject->du));
}

int64_t pl_proof_step(struct pl_proof *proof)
{
    if (!proof->started_ns)
        begin(proof);
    for (; proof->walked_count < proof->count; proof->walked_count++) {
        struct pl_du *du = proof->subjects[proof->walked_count].du;
        if (du && !pl_du_step(du))
            return proof->started_ns;
    }
    if (proof->waits_for_grace && pl_monotonic_ns() < proof->started_ns + GRACE_NS)
        return proof->started_ns + GRACE_NS;

    for (size_t i = 0; i < proof->count; i++)
        conclude(proof, &proof->subjects[i]);
    return 0;
}

bool pl_proof_could_prove_more(const struct pl_proof *proof)
{
    return proof->could_prove_more;
}

bool pl_proof_commit(const struct pl_proof *proof, bool only_if_higher)
{
    const struct subject *subject, *end = proof->subjects + proof->count;
    int64_t rise = 0;
    bool walks_changed = false;

    for (subject = proof->subjects; subject < end; subject++) {
        if (!subject->scope)
            return false;
        rise += total_bytes(&subject->proven) - total_bytes(&subject->scope->proven);
    }
    for (subject = proof->subjects; subject < end && (rise > 0 || !only_if_higher); subject++) {
        struct pl_scope *scope = subject->scope;
        if (scope->why_walked && !subject->is_walked)
            continue;
        walks_changed |= scope->why_walked &&
                         memcmp(&scope->proven, &subject->proven, sizeof(scope->proven)) != 0;
        pl_scope_set_proven(scope, &subject->proven);
    }
    return walks_changed;
}
