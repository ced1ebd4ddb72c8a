/* Makes the sandbox's programs trust further certificate authorities. */
#pragma once

#include "alcove/guest/files.h"

/* Adds the PEM text in call->file to each bundle that lacks it, and answers on the channel. */
int trust_add(const struct files_call *call, struct error *err);
