/* An agent on a taken node can answer anything, and whoever can write Events can write a record. */
#include <assert.h>
#include <string.h>

#include "inspect/explanation_print.h"
#include "inspect/label_query.h"
#include "inspect/tables.h"

static void show(struct pl_terminal *terminal, const pl_json *document)
{
    for (enum pl_level level = 0; level <= PL_LEVEL_NODES; level++) {
        PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };
        pl_rows_build(document, level, PL_ORDER_PERCENT, &rows);
        pl_tables_print(terminal, &rows, level, (struct pl_table_style){ .wide = true });
        pl_tables_print(
            terminal, &rows, level,
            (struct pl_table_style){ .namespaces = true, .bars = true, .max_width = 70 });
    }
    pl_explanation_print(terminal, document, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    PL_AUTO(pl_freep) char *text = strndup((const char *)data, size), *printed = NULL;
    PL_AUTO(pl_json_freep) pl_json *selector = NULL, *document = NULL;

    pl_label_query_parse(text, &selector, NULL);
    if (pl_json_parse(text, strlen(text), &document, NULL) < 0)
        return 0;

    struct pl_terminal terminal = { .out = open_memstream(&printed, &size) };
    show(&terminal, document);
    fclose(terminal.out);
    assert(!strpbrk(printed, "\033\a\b\r"));
    return 0;
}
