/* Makes the sandbox's programs trust further certificate authorities. */
#pragma once

#include "guest/files.h"

/*
 * call->file has two PEM texts, and a NUL after each. Adds the first to each bundle that lacks it,
 * and answers on the channel. The second is the roots that a missing or empty bundle starts with.
 */
int trust_add(const struct files_call *call, struct error *err);
