/*
 * The messages between the server and the agent, which stands in for init in a sandbox on another
 * host. They go through mux/mux.h, over the agent's standard input and output. The server uploads
 * its own build of the agent, so structures are sent as they are. It reads the replies as hostile.
 *
 * A request is an agent_request and a body. It is answered under the same id by a wire_reply and a
 * body, unless that id is 0. Its streams have the ids that follow its own.
 */
#pragma once

#include "alcove/wire.h"

#define AGENT_HOME "/.alcove-agent"
#define AGENT_SPARE_HOME "/dev/shm/.alcove-agent" /* for a new build of it, on a full disk */
/* There is a link in it for each skill that was copied in, which holds the id of its layer. */
#define AGENT_SKILL_NOTES AGENT_HOME "/skills"
/* In memory, so that a run can start on a full disk. */
#define AGENT_SCRIPTS "/dev/shm" WIRE_SCRIPTS

#define AGENT_CHUNK (1U << 20)
#define AGENT_REQUEST_MAX (WIRE_PROGRAM_MAX + sizeof(struct agent_request))
#define AGENT_REPLY_MAX (AGENT_CHUNK + sizeof(struct wire_reply))

enum agent_stream {
    AGENT_INPUT = 1,
    AGENT_OUTPUT,
    AGENT_ERRORS,
    AGENT_IDS /* that one request takes */
};

enum agent_tool {
    AGENT_NO_TOOL,
    AGENT_ARCHIVE,
    AGENT_FILER,
    AGENT_TOOLS
};

enum agent_op {
    AGENT_HELLO, /* gives `has_skills`, and its environment as NUL-ended strings */
    AGENT_USAGE, /* gives `usage`, in which `processes` is only whether there are any */
    AGENT_LOAD,  /* gives of that only `processes`, and `cpu_us` */
    AGENT_SYNC,

    /*
     * `number` is a wire_guest_op on files, and the body its path. A file that this opens is known
     * by the request's id, and the reply has its first AGENT_CHUNK bytes. With fewer, it is closed.
     */
    AGENT_FILE,
    AGENT_READ,  /* target; gives the next bytes, likewise */
    AGENT_WRITE, /* target, the bytes */
    AGENT_CLOSE, /* target */

    AGENT_TOOL,   /* `number` is an agent_tool, and the body its executable */
    AGENT_START,  /* process, tool as `number`, a wire_program; WIRE_STARTED, then WIRE_EXITED */
    AGENT_TELL,   /* target, process: WIRE_KILL or WIRE_SIGNAL */
    AGENT_RESIZE, /* target, process */
    AGENT_FORGET, /* target */
    AGENT_KILL_TAGGED, /* process */
    AGENT_KILL_ALL,    /* and tells of no exit, since the sandbox is about to end */

    AGENT_PORTS,   /* gives a uint16_t for each */
    AGENT_CONNECT, /* to the port in `number` */

    /* Of wire_skills. Removes all others, and gives a byte for each: 1 if its folder is empty. */
    AGENT_KEEP_SKILLS,
    AGENT_NOTE_SKILL, /* of one, whose folder was filled */
    AGENT_OPS
};

struct agent_request {
    uint32_t op;
    uint32_t target; /* the id of an earlier request */
    uint32_t number;
    uint32_t recursive, most; /* as in wire_guest_request */
    struct wire_process_request process;
};
