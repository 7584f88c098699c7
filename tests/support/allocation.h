#pragma once

/* Calls `attempt` with its first allocation failing, then its second, and so on, until a call
 * meets no failure; that one must succeed. An attempt returns -errno and frees what it built:
 * LeakSanitizer reports what it did not. Covers the product's own allocations and cJSON's. */
void fail_each_allocation(int (*attempt)(void *context), void *context);
