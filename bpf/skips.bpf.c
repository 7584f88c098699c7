/* From Linux 7.0 a probe can be preempted. Until it resumes, the kernel skips it for every other
 * task on that CPU, and counts the skips in a per-CPU variable. No helper reads that variable, but
 * each CPU's copy of any per-CPU variable lies at the same distance from its base address. So a map
 * of our own, whose base and copies we can both see, shows where to look. */
#include "skips.h"

#define CPUS_A_BLOCK 64
#define CPU_BLOCKS_MAX 128

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} own_landmark SEC(".maps");

struct skip_count {
    __u64 landmark_base;
    __u64 skipped_runs;
};

/* It came with 5.19. A kernel without it never preempts a probe. */
static __always_inline bool can_see_other_cpus(void)
{
    return bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_map_lookup_percpu_elem);
}

__noinline int skips_add_cpu(struct skip_count *count, __u32 cpu)
{
    __u32 only = 0;
    if (!count || !can_see_other_cpus())
        return 0;
    void *landmark = bpf_map_lookup_percpu_elem(&own_landmark, &only, cpu);
    if (!landmark)
        return 0;

    __u64 distance = read_word(&landmark) - count->landmark_base;
    for (int i = 0; i < PL_VITAL_PROBES_MAX; i++) {
        struct bpf_prog_stats *base = (void *)globals.node.vital_statistics[i];
        if (base)
            count->skipped_runs += read_word((char *)&base->misses + distance);
    }
    return 0;
}

__noinline int skips_add_block(struct skip_count *count, __u32 first_cpu)
{
    for (__u32 i = 0; i < CPUS_A_BLOCK && first_cpu + i < globals.node.cpu_count; i++)
        skips_add_cpu(count, first_cpu + i);
    return 0;
}

__noinline int skips_notice(void)
{
    if (!can_see_other_cpus())
        return false;
    void *map = &own_landmark;
    struct bpf_array *array = (struct bpf_array *)read_word(&map);
    struct skip_count count = { .landmark_base = read_word(&array->pptrs) };

    for (__u32 i = 0; i < CPU_BLOCKS_MAX && i * CPUS_A_BLOCK < globals.node.cpu_count; i++)
        skips_add_block(&count, i * CPUS_A_BLOCK);
    if (count.skipped_runs <= PL_ONCE(globals.node.skipped_runs))
        return false;

    __sync_fetch_and_add(&globals.node.era, 1);
    __sync_lock_test_and_set(&globals.node.skipped_runs, count.skipped_runs);
    wake_userspace();
    return true;
}
