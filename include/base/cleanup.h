/* Scope owns resources: declare with PL_AUTO, hand over with PL_MOVE. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PL_AUTO(destructor) __attribute__((cleanup(destructor)))

#define PL_MOVE(pointer)                                                                           \
    ({                                                                                             \
        __typeof__(pointer) moved_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        moved_;                                                                                    \
    })

/* Defines destructorp(), the form of a destructor that PL_AUTO takes. */
#define PL_DEFINE_CLEANUP(type, destructor)                                                        \
    static inline void destructor##p(__typeof__(type) *pointer)                                    \
    {                                                                                              \
        if (*pointer)                                                                              \
            destructor(*pointer);                                                                  \
    }

static inline void pl_freep(void *pointer)
{
    free(*(void **)pointer);
}

static inline void pl_closep(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -EBADF;
}

static inline void pl_fclosep(FILE **file)
{
    if (*file)
        fclose(*file);
}

static inline int pl_move_fd(int *fd)
{
    int moved = *fd;
    *fd = -EBADF;
    return moved;
}
