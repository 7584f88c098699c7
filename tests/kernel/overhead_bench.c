/* What the probes add to a program that does nothing but use the page cache. */
#include "kernel/cached_calls.h"
#include "kernel/paired.h"

#define ROUNDS 41

static void added_cpu(void **state)
{
    start_paired_runs(*state);
    for (size_t i = 0; i < cached_call_count; i++)
        compare_paired_runs(*state, &(struct paired_work){ cached_calls[i].name, time_cached_calls,
                                                           &cached_calls[i], ROUNDS, true });
}

int main(void)
{
    const struct CMUnitTest tests[] = { TEST_ON_BOTH(added_cpu) };
    return RUN_KERNEL_TESTS("overhead", tests);
}
