#include "sandbox/local/local_load.h"

#include "alcove/base/clock.h"

/* The cgroup counts spares as processes, so init is asked. It answers while they are frozen too. */
int local_load_measure(struct sandbox *sandbox, struct sandbox_activity *activity,
                       struct error *err)
{
    static const struct wire_guest_request request = {.op = WIRE_COUNT_PROGRAMS};
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    AUTO_FD int channel = local_sandbox_ask_init(instance, &request, -1, err);
    struct sandbox_usage usage;
    struct wire_reply reply;

    if (channel < 0)
        return -1;
    if (local_sandbox_receive(channel, &reply, NULL, clock_mono_ms() + LOCAL_SANDBOX_WAIT_MS, err) <
        0)
        return local_sandbox_failed(instance, err);
    if (local_sandbox_usage(sandbox, true, &usage, err) < 0)
        return -1;
    *activity = (struct sandbox_activity){usage.cpu_us, reply.usage.processes > 0};
    return 0;
}
