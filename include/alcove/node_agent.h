/*
 * The messages between the server and the agent, which stands in for init in a sandbox on another
 * host. They go through mux/mux.h, over the agent's standard input and output. The server uploads
 * its own build of the agent, so structures are sent as they are. It reads the replies as hostile.
 *
 * A request is a node_agent_request and a body. It is answered under the same id by a wire_reply
 * and a body, unless that id is 0. Its streams have the ids that follow its own.
 */
#pragma once

#include "alcove/wire.h"

#define NODE_AGENT_HOME "/.alcove-agent"
#define NODE_AGENT_SPARE_HOME "/dev/shm/.alcove-agent" /* for a new build of it, on a full disk */
/* There is a link in it for each skill that was copied in, which holds the id of its layer. */
#define NODE_AGENT_SKILL_NOTES NODE_AGENT_HOME "/skills"
/* In memory, so that a run can start on a full disk. */
#define NODE_AGENT_SCRIPTS "/dev/shm" WIRE_SCRIPTS

#define NODE_AGENT_CHUNK (1U << 20)
#define NODE_AGENT_REQUEST_MAX (WIRE_PROGRAM_MAX + sizeof(struct node_agent_request))
#define NODE_AGENT_REPLY_MAX (NODE_AGENT_CHUNK + sizeof(struct wire_reply))

enum node_agent_stream {
    NODE_AGENT_INPUT = 1,
    NODE_AGENT_OUTPUT,
    NODE_AGENT_ERRORS,
    NODE_AGENT_IDS /* that one request takes */
};

enum node_agent_tool {
    NODE_AGENT_NO_TOOL,
    NODE_AGENT_ARCHIVE,
    NODE_AGENT_FS_HELPER,
    NODE_AGENT_TOOLS
};

enum node_agent_op {
    NODE_AGENT_HELLO, /* gives `has_skills`, and its environment as NUL-ended strings */
    NODE_AGENT_USAGE, /* gives `usage`, in which `processes` is only whether there are any */
    NODE_AGENT_LOAD,  /* gives of that only `processes`, and `cpu_us` */
    NODE_AGENT_SYNC,

    /*
     * `number` is a wire_guest_op on files, and the body its path. A file that this opens is known
     * by the request's id, and the reply has its first NODE_AGENT_CHUNK bytes. With fewer, it is
     * closed.
     */
    NODE_AGENT_FILE,
    NODE_AGENT_READ,    /* target; gives the next bytes, likewise */
    NODE_AGENT_WRITE,   /* target, the bytes */
    NODE_AGENT_CLOSE,   /* target */
    NODE_AGENT_ARRANGE, /* as NODE_AGENT_FILE, with the request's file as the body, and process */

    NODE_AGENT_TOOL,    /* `number` is a node_agent_tool, and the body its executable */
    NODE_AGENT_START,   /* process, tool as `number`, a wire_program; WIRE_STARTED, then WIRE_EXITED
                         */
    NODE_AGENT_TELL,    /* target, process: WIRE_KILL or WIRE_SIGNAL */
    NODE_AGENT_RESIZE,  /* target, process */
    NODE_AGENT_FORGET,  /* target */
    NODE_AGENT_OBSERVE, /* target; gives `observation` */
    NODE_AGENT_KILL_TAGGED, /* process */
    NODE_AGENT_KILL_ALL,    /* and tells of no exit, since the sandbox is about to end */

    NODE_AGENT_PORTS,   /* gives a uint16_t for each */
    NODE_AGENT_CONNECT, /* to the port in `number` */

    /* Of wire_skills. Removes all others, and gives a byte for each: 1 if its folder is empty. */
    NODE_AGENT_KEEP_SKILLS,
    NODE_AGENT_NOTE_SKILL, /* of one, whose folder was filled */
    NODE_AGENT_OPS
};

struct node_agent_request {
    uint32_t op;
    uint32_t target; /* the id of an earlier request */
    uint32_t number;
    uint32_t recursive, most; /* as in wire_guest_request */
    struct wire_process_request process;
};
