#include "api/record.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* Records share an object of 64 KiB with the rest of the node's report. */
#define MAX_SCOPES 8
#define MAX_FILES 5
#define MAX_PATH_BYTES 256
#define MAX_NAME_BYTES 63
#define MAX_MESSAGE_BYTES 256

const char *pl_outcome_name(enum pl_outcome outcome)
{
    static const char *const names[PL_OUTCOME_COUNT] = {
        [PL_OUTCOME_EVICTED] = "evicted",
        [PL_OUTCOME_DELETED] = "deleted",
        [PL_OUTCOME_OBSERVED] = "observed",
    };
    return names[outcome];
}

static void add_process(struct pl_json_builder *json, const char *key,
                        const struct pl_process *process)
{
    char name[sizeof(process->name) + 1];
    snprintf(name, sizeof(name), "%.*s", (int)sizeof(process->name), process->name);
    if (process->pid == 0 && !*name)
        return;
    pl_json_open_object(json, key);
    pl_json_add_integer(json, "pid", process->pid);
    pl_json_add_string(json, "name", name);
    pl_json_close(json);
}

/* By peak, since the kill may already have freed the scope that mattered. */
static int largest_first(const void *a, const void *b)
{
    const struct pl_usage *x = &((const struct pl_record_scope *)a)->usage;
    const struct pl_usage *y = &((const struct pl_record_scope *)b)->usage;
    int64_t left = pl_max(x->bytes, x->peak_bytes), right = pl_max(y->bytes, y->peak_bytes);
    return (left < right) - (left > right);
}

static void add_scopes(struct pl_json_builder *json, struct pl_record_scope *scopes, size_t count)
{
    if (count > 0)
        qsort(scopes, count, sizeof(*scopes), largest_first);
    pl_json_open_array(json, "parts");
    for (size_t i = 0; i < count && i < MAX_SCOPES; i++) {
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "kind", pl_scope_kind_name(scopes[i].info.kind));
        pl_json_add_string(json, "name", *scopes[i].info.name ? scopes[i].info.name : NULL);
        pl_json_add_integer(json, "bytes", scopes[i].usage.bytes);
        pl_json_add_integer(json, "unlinkedBytes", scopes[i].usage.unlinked_bytes);
        pl_json_add_integer(json, "peakBytes", scopes[i].usage.peak_bytes);
        pl_json_add_integer(json, "inodes", scopes[i].usage.inodes);
        pl_json_add_bool(json, "enforced", scopes[i].enforced);
        pl_json_close(json);
    }
    pl_json_close(json);
}

int pl_snapshot_to_json(const struct pl_snapshot *snapshot, pl_json **ret)
{
    const struct pl_pod *pod = snapshot->pod;
    struct pl_json_builder json = { 0 };
    PL_AUTO(pl_freep)
    char *workload = pl_text_format("%.*s/%.253s", MAX_NAME_BYTES, pod->owner.kind ?: "Pod",
                                    pod->owner.name ?: pod->name);
    if (!workload)
        return -ENOMEM;

    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "time", pl_time_format_micro(snapshot->time_ns).text);
    pl_json_add_string(&json, "node", snapshot->node);
    pl_json_add_string(&json, "namespace", snapshot->pod->namespace);
    pl_json_add_string(&json, "pod", snapshot->pod->name);
    pl_json_add_string(&json, "uid", snapshot->pod->uid);
    pl_json_add_string(&json, "workload", workload);
    pl_json_add_string(&json, "cause", pl_cause_name(snapshot->cause));
    pl_json_add_string(&json, "subject", snapshot->subject);
    pl_json_add_string(&json, "message", snapshot->message);
    pl_json_add_integer(&json, "limit", snapshot->limit);
    pl_json_add_integer(&json, "used", snapshot->used);
    pl_json_add_integer(&json, "totalBytes", snapshot->total_bytes);
    pl_json_add_integer(&json, "unlinkedBytes", snapshot->unlinked_bytes);
    if (snapshot->outside_bytes > 0)
        pl_json_add_integer(&json, "outsideBytes", snapshot->outside_bytes);
    pl_json_add_integer(&json, "inodes", snapshot->inodes);
    pl_json_add_bool(&json, "fenced", snapshot->fenced);
    if (snapshot->call_bytes > 0)
        pl_json_add_integer(&json, "callBytes", snapshot->call_bytes);
    pl_json_add_string(&json, "whyNotRefused", snapshot->why_not_refused);
    add_process(&json, "writer", &snapshot->writer);
    add_scopes(&json, snapshot->scopes, snapshot->scope_count);
    return pl_json_finish(&json, ret);
}

static const char *short_text(const pl_json *object, const char *path, size_t max_bytes)
{
    const char *text = pl_json_string(object, path);
    return text && strlen(text) <= max_bytes ? text : NULL;
}

static size_t restore_scopes(const pl_json *list, struct pl_record_scope scopes[static MAX_SCOPES])
{
    size_t count = 0;

    PL_JSON_FOREACH (item, list)
        for (enum pl_scope_kind kind = 0; kind < PL_SCOPE_KIND_COUNT && count < MAX_SCOPES; kind++)
            if (pl_json_string_is(item, "kind", pl_scope_kind_name(kind)))
                scopes[count++] = (struct pl_record_scope){
                    .info = { .kind = kind,
                              .name = short_text(item, "name", MAX_NAME_BYTES) ?: "" },
                    .usage.bytes = pl_json_integer_or(item, "bytes", 0),
                    .usage.unlinked_bytes = pl_json_integer_or(item, "unlinkedBytes", 0),
                    .usage.peak_bytes = pl_json_integer_or(item, "peakBytes", 0),
                    .usage.inodes = pl_json_integer_or(item, "inodes", 0),
                    .enforced = pl_json_is_true(item, "enforced"),
                };
    return count;
}

int pl_record_restore(const pl_json *copy, const struct pl_pod *pod, const char *node,
                      pl_json **ret)
{
    struct pl_record_scope scopes[MAX_SCOPES];
    struct pl_snapshot snapshot = {
        .node = node,
        .pod = pod,
        .cause = pl_record_cause(copy),
        .subject = short_text(copy, "subject", MAX_NAME_BYTES),
        .message = short_text(copy, "message", MAX_MESSAGE_BYTES) ?: "",
        .limit = pl_json_integer_or(copy, "limit", 0),
        .used = pl_json_integer_or(copy, "used", 0),
        .total_bytes = pl_json_integer_or(copy, "totalBytes", 0),
        .unlinked_bytes = pl_json_integer_or(copy, "unlinkedBytes", 0),
        .outside_bytes = pl_json_integer_or(copy, "outsideBytes", 0),
        .inodes = pl_json_integer_or(copy, "inodes", 0),
        .fenced = pl_json_is_true(copy, "fenced"),
        .call_bytes = pl_json_integer_or(copy, "callBytes", 0),
        .why_not_refused = short_text(copy, "whyNotRefused", MAX_MESSAGE_BYTES),
        .writer.pid = (pid_t)pl_json_integer_or(copy, "writer.pid", 0),
        .scopes = scopes,
        .scope_count = restore_scopes(pl_json_at(copy, "parts"), scopes),
    };
    snprintf(snapshot.writer.name, sizeof(snapshot.writer.name), "%s",
             pl_json_string_or(copy, "writer.name", ""));

    if (snapshot.cause == PL_CAUSE_COUNT ||
        pl_time_parse(pl_json_string_or(copy, "time", ""), &snapshot.time_ns) < 0 ||
        snapshot.time_ns < 0)
        return -EINVAL;
    return pl_snapshot_to_json(&snapshot, ret);
}

enum pl_cause pl_record_cause(const pl_json *record)
{
    enum pl_cause cause = 0;
    while (cause < PL_CAUSE_COUNT && !pl_json_string_is(record, "cause", pl_cause_name(cause)))
        cause++;
    return cause;
}

int pl_record_files(const struct pl_survey_file *files, size_t count, pl_json **ret)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_array(&json, NULL);
    for (size_t i = 0; i < count && i < MAX_FILES; i++) {
        PL_AUTO(pl_freep) char *path = pl_text_printable(files[i].path);
        if (!path) {
            pl_json_discard(&json);
            return -ENOMEM;
        }
        pl_text_truncate(path, MAX_PATH_BYTES);
        pl_json_open_object(&json, NULL);
        pl_json_add_string(&json, "part", files[i].scope);
        pl_json_add_string(&json, "path", path);
        pl_json_add_integer(&json, "bytes", files[i].bytes);
        pl_json_add_bool(&json, "unlinked", files[i].unlinked);
        add_process(&json, "holder", &files[i].holder);
        pl_json_close(&json);
    }
    return pl_json_finish(&json, ret);
}

int pl_record_complete(const pl_json *snapshot, const pl_json *files, enum pl_outcome outcome,
                       pl_json **ret)
{
    /* A pod can be observed and later evicted. */
    PL_AUTO(pl_freep)
    char *id = pl_text_format("%s%s", pl_json_string_or(snapshot, "uid", ""),
                              outcome == PL_OUTCOME_OBSERVED ? "-observed" : "");
    if (!id)
        return -ENOMEM;

    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "id", id);
    pl_json_add_string(&json, "outcome", pl_outcome_name(outcome));
    PL_JSON_FOREACH (member, snapshot)
        pl_json_add_copy(&json, pl_json_key(member), member);
    pl_json_add_copy(&json, "largestFiles", files);
    return pl_json_finish(&json, ret);
}

static struct pl_quantity_text size_at(const pl_json *object, const char *path)
{
    return pl_size_format(pl_json_integer_or(object, path, 0));
}

static void write_note(FILE *note, const pl_json *record)
{
    const pl_json *scope = pl_json_first(pl_json_at(record, "parts"));
    const pl_json *file = pl_json_first(pl_json_at(record, "largestFiles"));

    fprintf(note, "%sThe pod held %s in %" PRId64 " inodes",
            pl_json_string_or(record, "message", ""), size_at(record, "totalBytes").text,
            pl_json_integer_or(record, "inodes", 0));
    if (pl_json_integer_or(record, "unlinkedBytes", 0) > 0)
        fprintf(note, ", %s of it in unlinked files", size_at(record, "unlinkedBytes").text);
    if (pl_json_at(scope, "name"))
        fprintf(note, ", most in %s/%s", pl_json_string_or(scope, "kind", ""),
                pl_json_string_or(scope, "name", ""));
    fputc('.', note);
    if (pl_json_at(record, "callBytes"))
        fprintf(note, " One call asked for %s more.", size_at(record, "callBytes").text);
    if (pl_json_at(record, "whyNotRefused"))
        fprintf(note, " Its writes were not refused: %s.",
                pl_json_string_or(record, "whyNotRefused", ""));
    if (pl_json_at(record, "outsideBytes"))
        fprintf(note, " It had also written %s to hostPaths or local volumes.",
                size_at(record, "outsideBytes").text);
    if (pl_json_at(record, "writer"))
        fprintf(note, " Writer: %s (PID %" PRId64 ").",
                pl_json_string_or(record, "writer.name", ""),
                pl_json_integer_or(record, "writer.pid", 0));
    if (file)
        fprintf(note, " Largest file: %s (%s).", pl_json_string_or(file, "path", ""),
                size_at(file, "bytes").text);
    if (pl_json_string_is(record, "outcome", pl_outcome_name(PL_OUTCOME_OBSERVED)))
        fputs(" It was left running: the mode is observe.", note);
}

char *pl_record_note(const pl_json *record)
{
    char *text = NULL;
    size_t size;
    FILE *note = open_memstream(&text, &size);
    if (!note)
        return NULL;
    write_note(note, record);
    if (fclose(note) == 0)
        return text;
    free(text);
    return NULL;
}
