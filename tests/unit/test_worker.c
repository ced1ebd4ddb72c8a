#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <semaphore.h>

#include "alcove/base/worker.h"

struct counter {
    struct worker worker;
    sem_t began;
    int rounds, wanted;
    int64_t began_at;
};

static void start(struct counter *counter, worker_round_fn *round)
{
    struct error err;

    sem_init(&counter->began, 0, 0);
    assert_int_equal(worker_start(&counter->worker, "a test", round, counter, &err), 0);
}

static int64_t count(void *data)
{
    struct counter *counter = data;

    counter->began_at = clock_mono_ms();
    sem_post(&counter->began);
    return ++counter->rounds < counter->wanted ? 0 : CLOCK_NEVER;
}

static int64_t wake_itself_once(void *data)
{
    struct counter *counter = data;

    if (!counter->rounds)
        worker_wake_at(&counter->worker, 0);
    return count(counter);
}

static int64_t last_until_stopped(void *data)
{
    struct counter *counter = data;

    sem_post(&counter->began);
    while (!worker_is_stopping(&counter->worker))
        clock_sleep_ms(1);
    counter->rounds++;
    return 0;
}

static void a_round_says_when_the_next_is_due(void **state)
{
    struct counter counter = {.worker = WORKER_INIT(0), .wanted = 3};

    (void)state;
    start(&counter, count);
    for (int i = 0; i < 3; i++)
        sem_wait(&counter.began);
    worker_stop(&counter.worker);
    assert_int_equal(counter.rounds, 3);
}

static void the_earliest_time_counts(void **state)
{
    struct counter counter = {.worker = WORKER_INIT(CLOCK_NEVER)};
    int64_t due_at = clock_mono_ms() + 30;

    (void)state;
    start(&counter, count);
    worker_wake_at(&counter.worker, due_at);
    worker_wake_at(&counter.worker, due_at + 3600000);
    sem_wait(&counter.began);
    worker_stop(&counter.worker);
    assert_int_equal(counter.rounds, 1);
    assert_true(counter.began_at >= due_at);
}

static void a_wake_up_during_a_round_brings_another(void **state)
{
    struct counter counter = {.worker = WORKER_INIT(0)};

    (void)state;
    start(&counter, wake_itself_once);
    sem_wait(&counter.began);
    sem_wait(&counter.began);
    worker_stop(&counter.worker);
    assert_int_equal(counter.rounds, 2);
}

static void stopping_waits_for_the_round_and_begins_no_other(void **state)
{
    struct counter counter = {.worker = WORKER_INIT(0)};

    (void)state;
    start(&counter, last_until_stopped);
    sem_wait(&counter.began);
    worker_stop(&counter.worker);
    worker_wake_at(&counter.worker, 0);
    worker_stop(&counter.worker);
    assert_int_equal(counter.rounds, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_round_says_when_the_next_is_due),
        cmocka_unit_test(the_earliest_time_counts),
        cmocka_unit_test(a_wake_up_during_a_round_brings_another),
        cmocka_unit_test(stopping_waits_for_the_round_and_begins_no_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
