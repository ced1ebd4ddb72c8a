#include "sandbox/guest_programs.h"

#include "alcove/base/embed.h"

EMBED(archive_program, BUILD_DIR "/alcove-archive");
EMBED(filer_program, BUILD_DIR "/alcove-filer");
EMBED(agent_program, BUILD_DIR "/alcove-agent");

struct guest_programs_file guest_programs_archive(void)
{
    return (struct guest_programs_file){archive_program, EMBED_SIZE(archive_program)};
}

struct guest_programs_file guest_programs_filer(void)
{
    return (struct guest_programs_file){filer_program, EMBED_SIZE(filer_program)};
}

struct guest_programs_file guest_programs_agent(void)
{
    return (struct guest_programs_file){agent_program, EMBED_SIZE(agent_program)};
}
