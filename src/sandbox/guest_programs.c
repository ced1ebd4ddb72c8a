#include "sandbox/guest_programs.h"

#include "alcove/base/embed.h"

EMBED(archive_program, BUILD_DIR "/alcove-archive");
EMBED(fs_helper_program, BUILD_DIR "/alcove-filer");
EMBED(node_agent_program, BUILD_DIR "/alcove-agent");

struct guest_programs_file guest_programs_archive(void)
{
    return (struct guest_programs_file){archive_program, EMBED_SIZE(archive_program)};
}

struct guest_programs_file guest_programs_fs_helper(void)
{
    return (struct guest_programs_file){fs_helper_program, EMBED_SIZE(fs_helper_program)};
}

struct guest_programs_file guest_programs_node_agent(void)
{
    return (struct guest_programs_file){node_agent_program, EMBED_SIZE(node_agent_program)};
}
