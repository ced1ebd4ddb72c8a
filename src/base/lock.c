#include "alcove/base/lock.h"

#include <string.h>
#include <time.h>

#include "alcove/base/checks.h"
#include "alcove/base/clock.h"

/* In test builds, what this thread has, oldest first. */
static _Thread_local struct taken {
    const void *lock;
    enum lock_rank rank;
} taken[32];
static _Thread_local size_t count;

static void remember(const void *lock, enum lock_rank rank)
{
    if (rank == LOCK_UNSET || count == COUNT_OF(taken))
        CHECKS_FAIL("a lock has no rank, or a thread has too many");
    taken[count++] = (struct taken){lock, rank};
}

void lock_note_take(const void *lock, enum lock_rank rank)
{
    if (!CHECKS_ON)
        return;
    if (count && taken[count - 1].rank >= rank && taken[count - 1].lock != lock)
        CHECKS_FAIL("the lock of rank %d is taken after that of rank %d", rank,
                    taken[count - 1].rank);
    remember(lock, rank);
}

void lock_note_release(const void *lock)
{
    size_t at = count;

    if (!CHECKS_ON)
        return;
    while (at && taken[at - 1].lock != lock)
        at--;
    if (!at)
        CHECKS_FAIL("a lock is released by a thread that does not have it");
    memmove(&taken[at - 1], &taken[at], (count-- - at) * sizeof(*taken));
}

struct lock *lock_take(struct lock *lock)
{
    lock_note_take(lock, lock->rank);
    if (pthread_mutex_lock(&lock->mutex) == 0)
        return lock;
    lock_note_release(lock);
    return NULL;
}

bool lock_try(struct lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex) != 0)
        return false;
    if (CHECKS_ON)
        remember(lock, lock->rank);
    return true;
}

void lock_release(struct lock *lock)
{
    lock_note_release(lock);
    pthread_mutex_unlock(&lock->mutex);
}

bool lock_wait(pthread_cond_t *condition, struct lock *lock, int64_t deadline_ms)
{
    struct timespec until = {deadline_ms / 1000, deadline_ms % 1000 * 1000000};

    if (deadline_ms == CLOCK_NEVER)
        return pthread_cond_wait(condition, &lock->mutex) == 0;
    return pthread_cond_clockwait(condition, &lock->mutex, CLOCK_MONOTONIC, &until) == 0;
}
