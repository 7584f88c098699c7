/* Arithmetic on block numbers. */
#pragma once

#include "kernel.h"

/* Offsets in a kept range have 32 bits; this one stands for "to the end". */
#define OPEN_END (~0U)

static __always_inline __u64 larger(__u64 a, __u64 b)
{
    return a > b ? a : b;
}

static __always_inline __u64 smaller(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

static __always_inline __u64 without(__u64 blocks, __u64 unwanted)
{
    return blocks > unwanted ? blocks - unwanted : 0;
}

static __always_inline __u64 blocks_spanning(__u64 bytes, __u32 block_shift)
{
    return (bytes + (1ULL << block_shift) - 1) >> block_shift;
}

static __always_inline __u32 saturated(__u64 block)
{
    return block < OPEN_END ? (__u32)block : OPEN_END;
}
