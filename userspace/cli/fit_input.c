#include "cli/fit_input.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/yaml.h"

const char *pl_fit_file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

int pl_fit_file_fail(const char *path, int code, struct pl_error *error)
{
    return pl_fail(error, code, "%s: %s", pl_fit_file_name(path), error->text);
}

int pl_fit_read_file(const char *path, int64_t max_bytes, pl_json **ret_documents,
                     struct pl_error *error)
{
    PL_AUTO(pl_freep) char *text = NULL;
    struct pl_slips slips = { 0 };
    size_t size;
    int r = strcmp(path, "-") == 0 ? pl_file_read_fd(STDIN_FILENO, (size_t)max_bytes, &text, &size)
                                   : pl_file_read(AT_FDCWD, path, (size_t)max_bytes, &text, &size);
    if (r == -EFBIG)
        pl_error_set(error, r, "larger than the limit of %" PRId64 " MiB", max_bytes / PL_MIB);
    else if (r < 0)
        pl_error_set(error, r, "%m");
    else
        r = pl_yaml_parse_all(text, size, ret_documents, &slips, error);
    pl_slips_warn(&slips, pl_fit_file_name(path));
    return r < 0 ? pl_fit_file_fail(path, r, error) : 0;
}

/* A page at a time: the pods of a large cluster would take gigabytes as JSON. */
static int read_pages(struct pl_kube *kube, const struct pl_fit_kind *kind,
                      struct pl_fit_cluster *cluster, struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *page = NULL;
    int r;
    while ((r = pl_kube_next_page(kube, kind->path, &page, error)) > 0) {
        PL_JSON_FOREACH (item, pl_json_at(page, "items")) {
            r = pl_fit_cluster_put(cluster, kind, item, error);
            if (r == -ENOMEM)
                return r;
            if (r < 0)
                pl_warn("leaving out %s %s: %s", kind->name,
                        pl_json_string_or(item, "metadata.name", ""), error->text);
        }
    }
    return r;
}

int pl_fit_read_kind(struct pl_kube *kube, const struct pl_fit_kind *kind,
                     struct pl_fit_cluster *cluster, struct pl_error *error)
{
    int r = read_pages(kube, kind, cluster, error);
    if (r == -ENOENT && kind->topic == PL_FIT_ABOUT_REPORTS) {
        pl_warn("this cluster has no %s resource; is Plimsoll installed?", kind->name);
        return 0;
    }
    if ((r == -ENOENT || r == -EACCES) && kind->topic == PL_FIT_ABOUT_HISTORY) {
        if (r == -EACCES)
            pl_warn("charging sizeLimits without the workloads' history: %s", error->text);
        return 0;
    }
    if (r == -EACCES && kind->topic == PL_FIT_ABOUT_CAPACITY) {
        pl_warn("not checking the size of claims: %s", error->text);
        cluster->capacity_is_unknown = true;
        return 0;
    }
    return r < 0 ? pl_fail(error, r, "cannot list %s objects: %s", kind->name, error->text) : 0;
}

int pl_fit_read_live(struct pl_kube *kube, unsigned topics, struct pl_fit_cluster *cluster,
                     struct pl_error *error)
{
    for (size_t i = 0; i < PL_FIT_KIND_COUNT; i++) {
        const struct pl_fit_kind *kind = &pl_fit_kinds[i];
        int r = topics & 1U << kind->topic ? pl_fit_read_kind(kube, kind, cluster, error) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}
