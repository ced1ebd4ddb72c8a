/* Where the sandbox's programs work. */
#pragma once

#include <stdbool.h>

/* Whether it is any program's working folder. */
bool working_folder_is_in_use(int dir);
