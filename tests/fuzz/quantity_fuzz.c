/* Quantities, sizes, durations and times. A quantity's canonical text must parse back to it. */
#include <string.h>

#include "base/clock.h"
#include "base/quantity.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    PL_AUTO(pl_freep) char *text = strndup((const char *)data, size);
    struct pl_quantity quantity, again;
    struct pl_error error;
    int64_t number;

    if (pl_quantity_parse(text, &quantity) == 0 &&
        (pl_quantity_parse(pl_quantity_format(quantity).text, &again) < 0 ||
         again.nanos != quantity.nanos))
        abort();
    if (pl_size_parse(text, &number, &error) == 0 && number < 0)
        abort();
    if (pl_duration_parse(text, &number) == 0)
        pl_duration_format(number);
    if (pl_time_parse(text, &number) == 0)
        pl_time_format_micro(number);
    return 0;
}
