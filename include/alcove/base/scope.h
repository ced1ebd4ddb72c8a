/* Resources are released by scope. Destructors take NULL, and TAKE passes ownership on. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Closes *fd if it is open and sets it to -1. Keeps errno. */
static inline void scope_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void scope_free(void *pointer)
{
    free(*(void **)pointer);
}

#define AUTO_FD __attribute__((cleanup(scope_close)))
#define AUTO_FREE __attribute__((cleanup(scope_free)))

/* After DEFINE_AUTO(struct thing *, thing_free): `AUTO(thing_free) struct thing *t = NULL;` */
#define DEFINE_AUTO(type, destructor)                                     \
    static inline void destructor##_at_scope_end(__typeof__(type) *value) \
    {                                                                     \
        if (*value)                                                       \
            destructor(*value);                                           \
    }                                                                     \
    struct scope_swallows_the_semicolon
#define AUTO(destructor) __attribute__((cleanup(destructor##_at_scope_end)))

#define TAKE(pointer)                          \
    __extension__({                            \
        __typeof__(pointer) taken = (pointer); \
        (pointer) = NULL;                      \
        taken;                                 \
    })

static inline int scope_take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}
#define TAKE_FD(fd) scope_take_fd(&(fd))
