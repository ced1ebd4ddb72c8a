/* The static programs that drivers bring into a sandbox. */
#pragma once

#include <stddef.h>

struct programs_file {
    const char *bytes;
    size_t length;
};

struct programs_file programs_archive(void);
struct programs_file programs_filer(void);
struct programs_file programs_agent(void);
