/* What only test builds assert. They differ from the product in this one constant. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#include "alcove/base/log.h"

/* Defined in tests/support/checks_on.c; in the product its address is NULL. */
extern const bool checks_on __attribute__((weak));
#define CHECKS_ON (&checks_on != NULL)

#define CHECKS_FAIL(...) (log_error("a check failed: " __VA_ARGS__), abort())
