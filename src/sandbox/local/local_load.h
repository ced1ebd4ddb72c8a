/* The driver's activity(), for a sandbox on this host. */
#pragma once

#include "sandbox/local/local_sandbox.h"

int local_load_measure(struct sandbox *sandbox, struct sandbox_activity *activity,
                       struct error *err);
