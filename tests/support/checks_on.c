#include "alcove/base/checks.h"

const bool checks_on = true;
