/* What an account has, and the limits of any secret that is bound to hosts. */
#pragma once

#include "alcove/schema/field.h"

#define SECRET_MAX_BOUND_BYTES 8192 /* it has to fit in a request's head */
#define SECRET_MAX_HOSTS 32

extern const struct field account_fields[];
