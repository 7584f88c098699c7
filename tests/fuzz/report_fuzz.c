/* A report that opens can be written, and what is written opens with the same figures. */
#include "report/report.h"

#include <assert.h>
#include <string.h>

#include "base/text.h"
#include "report/cadence.h"

static struct pl_report *open_text(const char *text, size_t size)
{
    PL_AUTO(pl_json_freep) pl_json *object = NULL;
    struct pl_report *report = NULL;

    if (pl_json_parse(text, size, &object, NULL) == 0)
        pl_report_from_json(object, &report, NULL);
    return report;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    PL_AUTO(pl_report_freep) struct pl_report *report = open_text((const char *)data, size);
    PL_AUTO(pl_freep) char *status = NULL;

    if (!report || !report->node_uid)
        return 0;
    struct pl_report_gist gist = pl_report_gist(report);
    assert(pl_report_change(&gist, &gist) == PL_CHANGE_NONE);
    pl_report_drop_details(report); /* records are free-form, and may nest past what can be built */
    assert(pl_report_print_status(report, &status) == 0);

    PL_AUTO(pl_freep)
    char *text = pl_text_format("{\"metadata\":{\"name\":\"n\"},\"status\":%s}", status);
    PL_AUTO(pl_report_freep) struct pl_report *again = open_text(text, strlen(text));
    assert(again && again->filesystem_count == report->filesystem_count);
    for (size_t i = 0; i < report->filesystem_count; i++)
        assert(again->filesystems[i].available_bytes == report->filesystems[i].available_bytes);
    return 0;
}
