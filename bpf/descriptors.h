/* The unlinked files that the current task has open, and so certainly holds. */
#pragma once

#include "ledger.h"

struct descriptor_sum {
    __u64 left_out; /* the address of an inode that is counted already */
    __s64 ret_bytes;
    __u32 stamp;
    __u16 group;
    __u16 layer; /* the only container's scope that counts */
};

/* Adds up those that count in a group. Only one of a tenant's tasks does so at a time: for the
 * others the sum is 0. */
int descriptors_sum(struct descriptor_sum *sum, __u32 tenant_id);
