/* The warm interpreters: one for each image and number of CPUs in recent use. */
#pragma once

#include "sandbox/local/local_sandbox.h"

enum interpreters_state {
    INTERPRETERS_READY,
    INTERPRETERS_STARTING,
    INTERPRETERS_FAILED /* it is tried again later */
};

struct interpreters *interpreters_new(struct local *local);
void interpreters_free(struct interpreters *all);

/* Starts or renews the spec's interpreter as needed. Never waits. */
enum interpreters_state interpreters_check(struct interpreters *all, const struct spec *spec);
/* Asks it for a spare in the sandbox of `init`. The spare reports on `socket`, or closes it. */
void interpreters_request_spare(struct interpreters *all, const struct spec *spec, int init,
                                int socket);
