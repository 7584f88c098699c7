#include "meter/largest.h"

bool pl_largest_files_would_take(const struct pl_largest_files *largest, int64_t bytes)
{
    return bytes >
           (largest->count < PL_SURVEY_FILES ? 0 : largest->items[PL_SURVEY_FILES - 1].bytes);
}

void pl_largest_files_offer(struct pl_largest_files *largest, struct pl_survey_file file)
{
    if (!file.path || !pl_largest_files_would_take(largest, file.bytes)) {
        free((char *)file.path);
        return;
    }
    if (largest->count == PL_SURVEY_FILES)
        free((char *)largest->items[--largest->count].path);

    size_t place = largest->count++;
    for (; place > 0 && largest->items[place - 1].bytes < file.bytes; place--)
        largest->items[place] = largest->items[place - 1];
    largest->items[place] = file;
}

void pl_largest_files_done(struct pl_largest_files *largest)
{
    while (largest->count > 0)
        free((char *)largest->items[--largest->count].path);
}
