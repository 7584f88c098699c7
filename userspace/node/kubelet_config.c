#include "node/kubelet_config.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/yaml.h"

#define MAX_FILE_BYTES PL_MIB
#define DEFAULT_LOG_FILE_BYTES (10 * PL_MIB)
#define DEFAULT_LOG_FILES 5
/* So that their product is still a size. */
#define MAX_LOG_FILE_BYTES (1024 * PL_GIB)
#define MAX_LOG_FILES 1000
#define DEFAULT_IMAGE_MINIMUM_AGE_NS (2 * PL_MINUTE)

static struct pl_kubelet_config blank_config(const char *source)
{
    return (struct pl_kubelet_config){ pl_thresholds_none(source), .isolation = true };
}

int64_t pl_kubelet_log_retention_bytes(const struct pl_kubelet_config *config)
{
    if (config->log_file_bytes <= 0 && config->log_files <= 0)
        return 0;
    return pl_min(config->log_file_bytes > 0 ? config->log_file_bytes : DEFAULT_LOG_FILE_BYTES,
                  MAX_LOG_FILE_BYTES) *
           pl_min(config->log_files > 0 ? config->log_files : DEFAULT_LOG_FILES, MAX_LOG_FILES);
}

static int apply(struct pl_kubelet_config *config, const pl_json *settings, const char *source,
                 struct pl_error *error)
{
    if (pl_json_is_bool(pl_json_member(settings, "localStorageCapacityIsolation")))
        config->isolation = pl_json_is_true(settings, "localStorageCapacityIsolation");
    struct pl_quantity size;
    if (pl_quantity_from_json(pl_json_member(settings, "containerLogMaxSize"), &size) == 0)
        config->log_file_bytes = pl_quantity_value(size);
    config->log_files = pl_json_integer_or(settings, "containerLogMaxFiles", config->log_files);
    const char *age = pl_json_string(settings, "imageMinimumGCAge");
    if (age && pl_duration_parse(age, &config->image_minimum_age_ns) < 0)
        return pl_fail(error, -EINVAL, "imageMinimumGCAge is not a duration, such as 2m");
    return pl_thresholds_apply_config(&config->thresholds, settings, source, error);
}

int64_t pl_kubelet_image_minimum_age_ns(const struct pl_kubelet_config *config)
{
    return config->image_minimum_age_ns ?: DEFAULT_IMAGE_MINIMUM_AGE_NS;
}

int pl_kubelet_config_from_configz(const pl_json *answer, struct pl_kubelet_config *ret,
                                   struct pl_error *error)
{
    const pl_json *settings = pl_json_member(answer, "kubeletconfig");
    struct pl_kubelet_config config = blank_config("kubelet");

    if (!pl_json_is_object(settings))
        return pl_fail(error, -EINVAL, "its answer holds no kubeletconfig");
    int r = apply(&config, settings, "kubelet", error);
    if (r == 0)
        *ret = config;
    return r;
}

struct reading {
    const struct pl_host *host;
    struct pl_kubelet_config config;
    struct pl_error *error;
};

/* Only the main file brings the default thresholds in. */
static bool takes_defaults(const pl_json *settings)
{
    return !pl_json_member(settings, "evictionHard") ||
           pl_json_is_true(settings, "mergeDefaultEvictionSettings");
}

static int apply_file(struct reading *reading, const char *path, bool is_drop_in)
{
    PL_AUTO(pl_freep) char *text = NULL;
    PL_AUTO(pl_json_freep) pl_json *settings = NULL;
    struct pl_error cause = { "out of memory" };
    size_t size;

    int r = pl_host_read(reading->host, path, MAX_FILE_BYTES, &text, &size);
    if (r < 0)
        return pl_fail(reading->error, r, "%s: %m", path);
    r = pl_yaml_parse(text, size, &settings, NULL, &cause);
    if (r == 0 && !pl_json_string_is(settings, "kind", "KubeletConfiguration"))
        r = pl_fail(&cause, -EINVAL, "it is not a KubeletConfiguration");
    if (r == 0 && !is_drop_in && takes_defaults(settings))
        reading->config.thresholds = pl_thresholds_defaults("kubelet defaults");
    r = r ?: apply(&reading->config, settings, path, &cause);
    return r < 0 ? pl_fail(reading->error, r, "%s: %s", path, cause.text) : 0;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int apply_directory(struct reading *reading, const char *path);

static int apply_entry(struct reading *reading, const char *directory, const char *reachable,
                       const char *name)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/%s", directory, name);
    PL_AUTO(pl_freep) char *entry = pl_text_format("%s/%s", reachable, name);
    struct stat status;

    if (!path || !entry)
        return pl_fail(reading->error, -ENOMEM, "%m");
    if (lstat(entry, &status) == 0 && S_ISDIR(status.st_mode))
        return apply_directory(reading, path);
    return pl_text_ends_with(name, ".conf") ? apply_file(reading, path, true) : 0;
}

/* -ENOTDIR for a file. */
static int apply_directory(struct reading *reading, const char *path)
{
    PL_AUTO(pl_freep) char *reachable = NULL;
    PL_AUTO(pl_freep) struct dirent **entries = NULL;

    int r = pl_host_path(reading->host, path, &reachable);
    int count = r < 0 ? r : scandir(reachable, &entries, is_child, alphasort);
    if (count < 0)
        return pl_fail(reading->error, r ?: -errno, "%s: %m", path);
    for (int i = 0; i < count; i++) {
        r = r ?: apply_entry(reading, path, reachable, entries[i]->d_name);
        free(entries[i]);
    }
    return r;
}

int pl_kubelet_config_read(const struct pl_host *host, const char *path,
                           struct pl_kubelet_config *ret, struct pl_error *error)
{
    struct reading reading = { host, blank_config(path), error };

    int r = apply_directory(&reading, path);
    if (r == -ENOTDIR)
        r = apply_file(&reading, path, false);
    if (r == 0)
        *ret = reading.config;
    return r;
}
