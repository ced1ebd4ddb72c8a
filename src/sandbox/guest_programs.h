/* The static programs that drivers bring into a sandbox. */
#pragma once

#include <stddef.h>

struct guest_programs_file {
    const char *bytes;
    size_t length;
};

struct guest_programs_file guest_programs_archive(void);
struct guest_programs_file guest_programs_fs_helper(void);
struct guest_programs_file guest_programs_node_agent(void);
