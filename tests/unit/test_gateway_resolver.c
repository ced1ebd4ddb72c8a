/* How the resolver shares its threads, with a getaddrinfo() that asks nobody. */
#include "egress_support.h"

#include <netdb.h>
#include <semaphore.h>
#include <time.h>

#include "alcove/gateway/dns/resolver.h"

#define SHARE 4
#define SLOW_OWNERS 16
#define PATIENCE_S 30

static sem_t begun, released, answered;

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    (void)service, (void)req, (void)pai;
    if (strcmp(name, "slow.test") == 0) {
        sem_post(&begun);
        sem_wait(&released);
    }
    return EAI_NONAME;
}

struct world {
    struct reactor *reactor;
    struct resolver *resolver;
    struct resolver_question question;
    int asked;
};

static void await(sem_t *semaphore, int count)
{
    struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_S};

    while (count--)
        assert_int_equal(sem_timedwait(semaphore, &deadline), 0);
}

static void on_answer(void *data, const struct resolver_answer *answer)
{
    (void)data, (void)answer;
    sem_post(&answered);
}

static void start(void *data)
{
    struct world *world = data;

    resolver_start(world->resolver, &world->question, on_answer, NULL);
}

static void ask(struct world *world, const void *owner, const char *name, int count)
{
    struct host host = host_of(name);

    world->question = (struct resolver_question){.owner = owner, .host = &host};
    for (int i = 0; i < count; i++)
        reactor_call(world->reactor, start, world);
    world->question.host = NULL;
    world->asked += count;
}

static void assert_answered_meanwhile(struct world *world, const void *owner)
{
    ask(world, owner, "quick.test", 1);
    await(&answered, 1);
    world->asked--;
}

static int set_up(void **state)
{
    struct world *world = *state = NEW(struct world);

    sem_init(&begun, 0, 0);
    sem_init(&released, 0, 0);
    sem_init(&answered, 0, 0);
    world->reactor = reactor_new(&(struct error){0});
    world->resolver = resolver_new(world->reactor);
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;

    for (int i = 0; i < world->asked; i++)
        sem_post(&released);
    await(&answered, world->asked);
    resolver_free(world->resolver);
    reactor_free(world->reactor);
    free(world);
    return 0;
}

static void many_slow_owners_leave_room_for_another(void **state)
{
    static const char owners[SLOW_OWNERS + 1];

    for (int i = 0; i < SLOW_OWNERS; i++)
        ask(*state, &owners[i], "slow.test", 2 * SHARE);
    await(&begun, SLOW_OWNERS * SHARE);
    assert_answered_meanwhile(*state, &owners[SLOW_OWNERS]);
    assert_int_equal(sem_trywait(&begun), -1);
}

static void a_new_owner_at_an_old_one_s_address_inherits_nothing(void **state)
{
    struct world *world = *state;

    ask(world, world, "slow.test", SHARE);
    await(&begun, SHARE);
    resolver_disown(world->resolver, world);
    assert_answered_meanwhile(world, world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(many_slow_owners_leave_room_for_another, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_new_owner_at_an_old_one_s_address_inherits_nothing,
                                        set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
