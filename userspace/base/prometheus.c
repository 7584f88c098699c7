#include "base/prometheus.h"

#include <inttypes.h>
#include <stdbool.h>

#include "base/cleanup.h"
#include "base/text.h"

int pl_prometheus_begin(struct pl_prometheus *text)
{
    text->out = open_memstream(&text->page, &text->size);
    return text->out ? 0 : -ENOMEM;
}

int pl_prometheus_finish(struct pl_prometheus *text, char **ret)
{
    bool failed = ferror(text->out);
    failed |= fclose(text->out) != 0;
    PL_AUTO(pl_freep) char *page = PL_MOVE(text->page);
    if (failed || !page)
        return -ENOMEM;
    *ret = PL_MOVE(page);
    return 0;
}

void pl_prometheus_family(struct pl_prometheus *text, const char *name, const char *help)
{
    text->family = name;
    fprintf(text->out, "# HELP %s%s %s\n# TYPE %s%s %s\n", text->prefix, name, help, text->prefix,
            name, pl_text_ends_with(name, "_total") ? "counter" : "gauge");
}

/* One byte that is not UTF-8 would make Prometheus drop the whole scrape. */
static void write_value(FILE *out, const char *bytes)
{
    PL_AUTO(pl_freep) char *value = pl_text_valid_utf8(bytes);
    for (const char *c = value ?: ""; *c; c++) {
        if (*c == '\\' || *c == '"' || *c == '\n')
            fputc('\\', out);
        fputc(*c == '\n' ? 'n' : *c, out);
    }
}

static void write_labels(FILE *out, const char *const *labels, size_t *written)
{
    for (; labels && labels[0]; labels += 2) {
        if (!labels[1])
            continue;
        fprintf(out, "%c%s=\"", (*written)++ ? ',' : '{', labels[0]);
        write_value(out, labels[1]);
        fputc('"', out);
    }
}

static void write_series(struct pl_prometheus *text, const char *const *labels)
{
    size_t written = 0;
    fprintf(text->out, "%s%s", text->prefix, text->family);
    write_labels(text->out, text->labels, &written);
    write_labels(text->out, labels, &written);
    fputs(written ? "} " : " ", text->out);
}

void pl_prometheus_integer(struct pl_prometheus *text, const char *const *labels, int64_t value)
{
    write_series(text, labels);
    fprintf(text->out, "%" PRId64 "\n", value);
}

void pl_prometheus_real(struct pl_prometheus *text, const char *const *labels, double value)
{
    write_series(text, labels);
    fprintf(text->out, "%.9g\n", value);
}

void pl_prometheus_single(struct pl_prometheus *text, const char *name, const char *help,
                          int64_t value)
{
    pl_prometheus_family(text, name, help);
    pl_prometheus_integer(text, NULL, value);
}
