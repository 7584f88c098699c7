#include "disk/census.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "disk/job.h"
#include "images/runtimes.h"
#include "meter/file_set.h"
#include "meter/file_size.h"
#include "meter/walker.h"

/* Each kind of work rests for a multiple of the CPU time that it took, within bounds. */
#define SHORTEST_REST_NS (1500 * PL_MILLISECOND)
#define LONGEST_REST_NS (15 * PL_SECOND)
#define REST_FACTOR 200
#define SEARCH_REST_FACTOR 5000
#define AWAITED_SEARCH_REST_FACTOR 100
#define LONGEST_SEARCH_REST_NS (10 * PL_MINUTE)
#define SEARCH_POLL_US 10000
#define READ_ATTEMPTS 3

/* The kubelet makes it anew when it starts. */
#define KUBELET_SOCKET "pod-resources/kubelet.sock"

struct pl_census {
    struct pl_job job;
    atomic_bool is_stopping;
    int64_t next_ns;
    /* The job only reads these two. */
    struct pl_census_answer answer;
    struct pl_deleted_files deleted;

    /* The rest is the job's. */
    struct pl_census_question question;
    struct pl_census_answer fresh;
    struct pl_deleted_files fresh_deleted;
    bool has_searched;
    int64_t cost_ns;

    struct pl_image_store store;
    int64_t store_version; /* 0 while the store is not known */
    struct pl_proc_search *search;
    int64_t searched_ns;
    int64_t search_cost_ns;
};

static void finished_pod_free(void *value)
{
    struct pl_finished_pod *pod = value;
    for (size_t i = 0; i < pod->leftover_count; i++) {
        free(pod->leftovers[i].name);
        free(pod->leftovers[i].path);
    }
    free(pod->leftovers);
    free(pod->logs);
    free(pod);
}

int pl_census_ask_about(struct pl_census_question *question, const char *node_uid, char *logs)
{
    PL_AUTO(pl_freep) char *path = logs;
    if (pl_table_get(&question->finished, node_uid))
        return 0;
    PL_AUTO(pl_freep) struct pl_finished_pod *pod = calloc(1, sizeof(*pod));
    if (!path || !pod || !pl_table_add(&question->finished, node_uid, pod))
        return -ENOMEM;
    PL_MOVE(pod)->logs = PL_MOVE(path);
    return 0;
}

void pl_census_question_done(struct pl_census_question *question)
{
    free(question->layers);
    free(question->kubelet_root);
    pl_table_clear(&question->finished, finished_pod_free);
    *question = (struct pl_census_question){ 0 };
}

static void answer_done(struct pl_census_answer *answer)
{
    pl_table_clear(&answer->finished, finished_pod_free);
    free(answer->deleted);
    *answer = (struct pl_census_answer){ 0 };
}

/* ---- Images ---- */

/* Returns whether the store has changed. A busy runtime leaves the last reading standing. */
static bool refresh_store(struct pl_census *census)
{
    const char *layers = census->question.layers;
    const struct pl_runtime *runtime = layers ? pl_runtime_of(layers) : NULL;
    struct pl_error *problem = &census->fresh.images_problem;
    if (layers && !runtime)
        pl_error_set(problem, 0, "the image store is neither containerd's nor CRI-O's");
    int64_t version = runtime ? runtime->version(layers) : 0;
    if (!runtime || (version && version == census->store_version))
        return false;

    struct pl_image_store store = { 0 };
    struct pl_error error;
    int r = -EAGAIN;
    for (int attempt = 0; r == -EAGAIN && attempt < READ_ATTEMPTS; attempt++) {
        pl_image_store_done(&store);
        r = runtime->read(&census->question.host, layers, &store, &error);
    }
    if (r < 0)
        pl_image_store_done(&store);
    if (r == -EAGAIN)
        return false;
    if (r < 0)
        *problem = error;
    pl_image_store_done(&census->store);
    census->store = store;
    census->store_version = r < 0 ? 0 : version;
    return true;
}

static void count_images(struct pl_census *census)
{
    struct pl_image_policy policy = {
        .minimum_age_ns = census->question.image_minimum_age_ns,
        .kubelet_started_ns = pl_changed_ns(census->question.kubelet_root, KUBELET_SOCKET),
        .now_ns = pl_realtime_ns(),
    };
    census->fresh.knows_images = census->store_version != 0;
    census->fresh.images = pl_image_store_usage(&census->store, &policy);
}

/* ---- Finished pods ---- */

static void walk(const struct pl_census *census, struct pl_leftover *leftover)
{
    PL_AUTO(pl_walker_freep) struct pl_walker *walker = NULL;
    PL_AUTO(pl_file_set_done) struct pl_file_set linked = { 0 };
    if (pl_walker_new(leftover->path, false, &walker) < 0)
        return;

    for (struct pl_walk_step step;
         !census->is_stopping && (step = pl_walker_next(walker)).event != PL_WALK_END;) {
        bool is_file = step.event == PL_WALK_FILE;
        struct statx status;
        if ((!is_file && step.event != PL_WALK_ENTERED) ||
            pl_file_status(step.fd, is_file ? step.name : "", &status) < 0 ||
            (is_file && status.stx_nlink > 1 && !pl_file_set_add(&linked, pl_file_id_of(&status))))
            continue;
        leftover->bytes += pl_file_allocated_bytes(&status);
        leftover->inodes++;
    }
}

/* `earlier` is the same pod in the last answer, if its figures still hold. */
static void add_leftover(const struct pl_census *census, struct pl_finished_pod *pod,
                         const struct pl_finished_pod *earlier, struct pl_scope_info info,
                         const char *path)
{
    PL_AUTO(pl_freep) char *name = strdup(info.name);
    PL_AUTO(pl_freep) char *copy = strdup(path);
    struct pl_leftover *leftover =
        name && copy ? PL_APPEND(pod->leftovers, pod->leftover_count) : NULL;
    if (!leftover)
        return;
    *leftover = (struct pl_leftover){ info, PL_MOVE(name), .path = PL_MOVE(copy) };
    leftover->info.name = leftover->name;
    leftover->info.exited = true;

    for (size_t i = 0; earlier && i < earlier->leftover_count; i++) {
        if (pl_text_equal(earlier->leftovers[i].path, path)) {
            leftover->bytes = earlier->leftovers[i].bytes;
            leftover->inodes = earlier->leftovers[i].inodes;
            return;
        }
    }
    walk(census, leftover);
}

/* A finished pod's layer never changes. Its logs go with its containers. */
static void measure_finished(struct pl_census *census, bool store_has_changed)
{
    struct pl_table *pods = &census->fresh.finished;
    *pods = census->question.finished;
    census->question.finished = (struct pl_table){ 0 };

    for (size_t i = 0; i < census->store.container_count; i++) {
        const struct pl_store_container *container = &census->store.containers[i];
        struct pl_finished_pod *pod = pl_table_get(pods, container->pod_uid);
        const struct pl_finished_pod *earlier =
            pl_table_get(&census->answer.finished, container->pod_uid);
        if (pod && pod->leftover_count == 0)
            add_leftover(census, pod, store_has_changed ? NULL : earlier,
                         (struct pl_scope_info){ .kind = PL_SCOPE_LOGS, .name = "" }, pod->logs);
        if (pod)
            add_leftover(census, pod, earlier,
                         (struct pl_scope_info){ .kind = PL_SCOPE_LAYER, .name = container->name },
                         container->layer);
    }
}

/* ---- Deleted files ---- */

static int64_t rest_after(int64_t cost_ns, int64_t factor, int64_t longest_ns)
{
    return pl_min(pl_max(cost_ns * factor, SHORTEST_REST_NS), longest_ns);
}

static void search_if_due(struct pl_census *census)
{
    int64_t factor = census->question.is_awaited ? AWAITED_SEARCH_REST_FACTOR : SEARCH_REST_FACTOR;
    if (census->searched_ns &&
        pl_monotonic_ns() - census->searched_ns <
            rest_after(census->search_cost_ns, factor, LONGEST_SEARCH_REST_NS))
        return;

    while (!census->is_stopping &&
           !pl_proc_search_poll(census->search, &census->fresh_deleted, &census->search_cost_ns))
        usleep(SEARCH_POLL_US);
    census->searched_ns = pl_monotonic_ns();
    census->has_searched = true;
}

static int largest_first(const void *a, const void *b)
{
    const struct pl_deleted_size *x = a, *y = b;
    return (x->bytes < y->bytes) - (x->bytes > y->bytes);
}

/* Between searches, the files that are known still grow and get closed. */
static void measure_deleted(struct pl_census *census)
{
    const struct pl_deleted_files *files =
        census->has_searched ? &census->fresh_deleted : &census->deleted;

    for (const struct pl_deleted_file *file = files->items;
         file && file < files->items + files->count; file++) {
        struct statx status;
        if (major(file->id.device) == 0 || /* in memory, or behind an overlay */
            statx(AT_FDCWD, file->handle, AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) < 0 ||
            status.stx_ino != file->id.inode || status.stx_nlink > 0)
            continue;
        struct pl_deleted_size *size =
            PL_APPEND(census->fresh.deleted, census->fresh.deleted_count);
        if (size)
            *size = (struct pl_deleted_size){ file, pl_file_allocated_bytes(&status) };
    }
    if (census->fresh.deleted)
        qsort(census->fresh.deleted, census->fresh.deleted_count, sizeof(struct pl_deleted_size),
              largest_first);
}

/* ---- The job ---- */

static void *take_census(void *context)
{
    struct pl_census *census = context;

    measure_finished(census, refresh_store(census));
    count_images(census);
    census->cost_ns = pl_thread_cpu_ns();
    search_if_due(census);
    measure_deleted(census);
    return NULL;
}

int pl_census_start(struct pl_census *census, struct pl_census_question *question)
{
    pl_census_question_done(&census->question);
    census->question = *question;
    *question = (struct pl_census_question){ 0 };
    return pl_job_start(&census->job, take_census, census);
}

bool pl_census_poll(struct pl_census *census, int64_t now_ns)
{
    if (pl_job_has_ended(&census->job)) {
        answer_done(&census->answer);
        census->answer = census->fresh;
        census->answer.is_taken = true;
        census->fresh = (struct pl_census_answer){ 0 };
        if (census->has_searched) {
            pl_deleted_files_done(&census->deleted);
            census->deleted = census->fresh_deleted;
            census->fresh_deleted = (struct pl_deleted_files){ 0 };
            census->has_searched = false;
        }
        census->next_ns = now_ns + rest_after(census->cost_ns, REST_FACTOR, LONGEST_REST_NS);
    }
    return !census->job.is_running && now_ns >= census->next_ns;
}

const struct pl_census_answer *pl_census_answer(const struct pl_census *census)
{
    return &census->answer;
}

int pl_census_new(struct pl_census **ret)
{
    PL_AUTO(pl_freep) struct pl_census *census = calloc(1, sizeof(*census));
    int r = census ? pl_proc_search_new(&census->search) : -ENOMEM;
    if (r == 0)
        *ret = PL_MOVE(census);
    return r;
}

void pl_census_free(struct pl_census *census)
{
    if (!census)
        return;
    census->is_stopping = true;
    pl_job_await(&census->job);
    pl_census_question_done(&census->question);
    answer_done(&census->answer);
    answer_done(&census->fresh);
    pl_deleted_files_done(&census->deleted);
    pl_deleted_files_done(&census->fresh_deleted);
    pl_image_store_done(&census->store);
    pl_proc_search_free(census->search);
    free(census);
}
