/*
 * Every message between the daemon's processes. All of them come from one build, so the structures
 * are sent as they are, over SOCK_SEQPACKET. A receiver checks each value before it uses it.
 *
 *   server ──launcher socket──▶ launcher   a request carries its own channel for the reply
 *   server ──that channel─────▶ keeper     one request at a time; closing it ends the sandbox
 *   server ──control socket───▶ init       a request carries its own channel for the reply
 *   server ──warm socket──────▶ warm Python
 *   backup ──backup.sock──────▶ server     the id of a disk that is in use
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "alcove/base/error.h"
#include "alcove/base/id.h"
#include "alcove/base/observation.h"

/* The host ids that Alcove uses, in the gap between systemd's container and foreign ranges. */
#define WIRE_SERVER_ID 0x70000000U
#define WIRE_RANGE_SIZE 65536U
#define WIRE_RANGES 4093U /* live sandboxes on one host */

/* Where the sandbox sees the code of its runs, and the programs that start it. Read-only. */
#define WIRE_SCRIPTS "/.alcove"

/* Folders in /workspace. */
#define WIRE_UPLOADS "uploads"
#define WIRE_OUTPUTS "outputs"
#define WIRE_SKILLS "skills"
/* In WIRE_SCRIPTS, once there are skills: the files of src/guest/skill_paths/. */
#define WIRE_SKILL_PATHS "skill-paths"

/* ---- To the launcher. Descriptors: the channel. ---- */

struct wire_limits {
    uint32_t cpu_milli;
    uint32_t memory_mb;
    uint32_t processes;
    uint32_t disk_mb;
};

enum wire_launcher_op {
    WIRE_LAUNCH,         /* image, packages, disk, new_disk, limits; gives `launched` and its fds */
    WIRE_WARM,           /* image, limits.cpu_milli; the channel becomes the warm socket */
    WIRE_COPY_DISK,      /* disk or snapshot, stamp, to the disk target, which refers to image */
    WIRE_SNAPSHOT,       /* disk, stamp, room_bytes, to the snapshot target, likewise */
    WIRE_DELETE_DISK,    /* disk or snapshot */
    WIRE_DELETE_LAYER,   /* target */
    WIRE_OPEN_TLS,       /* gives the certificate and its key, from paths fixed at the start */
    WIRE_FIND_LANGUAGES, /* image; gives `languages` */
    WIRE_LAUNCHER_OPS
};

struct wire_launcher_request {
    uint32_t op;
    uint32_t new_disk;
    struct wire_limits limits;
    char image[ID_SIZE];
    char packages[ID_SIZE]; /* a layer over the image, or empty */
    char disk[ID_SIZE];
    char target[ID_SIZE];
    /*
     * A disk's stamp is its file's time of modification, in nanoseconds. A disk may be copied while
     * it is in use. The copy is true if the disk still has this stamp afterwards; otherwise it only
     * makes the next one quick.
     */
    int64_t stamp;
    uint64_t room_bytes;
};

/* The ids of snapshots that share blocks are alike from here on. See root/disk/series.h. */
#define WIRE_SERIES_AT 16

static inline void wire_series_of(const char id[ID_SIZE], char series[ID_SIZE])
{
    memcpy(series, id, ID_SIZE);
    memset(series, '0', WIRE_SERIES_AT);
}

static inline bool wire_is_series(const char *id)
{
    return strspn(id, "0") >= WIRE_SERIES_AT;
}

enum wire_sandbox_fds {
    WIRE_FD_CONTROL,
    WIRE_FD_INIT,     /* a pidfd */
    WIRE_FD_LISTENER, /* these two are those of root/isolation/network.h */
    WIRE_FD_RESOLVER,
    WIRE_SANDBOX_FDS
};

enum wire_tls_fds {
    WIRE_FD_CERTIFICATE,
    WIRE_FD_KEY,
    WIRE_TLS_FDS
};

/* ---- To `alcove backup`. The copy lasts until it hangs up. ---- */

struct wire_backup_reply {
    int32_t result; /* 0 if no conversation has that disk, or if a later try may succeed */
    char copy[ID_SIZE];
    struct error error;
};

/* ---- To a keeper. ---- */

enum wire_keeper_op {
    /*
     * Gives `usage`, with `cached_bytes` only if `thorough`. The monitor asks for that, and a call
     * asks without. Both steer the sandbox's weight: see root/isolation/cpu_weight.h.
     */
    WIRE_USAGE,
    WIRE_FREEZE,
    WIRE_THAW,
    WIRE_MOUNT_SKILLS, /* [a file of wire_skill]; gives `lost_skills` and a mount for init */
    /*
     * [a channel], on which it answers once what was written is durable. Unless `thorough`, that is
     * only the changes of names.
     */
    WIRE_SYNC,
    WIRE_EXPENDABLE, /* the disk will be discarded, so nothing need be durable */
    WIRE_SET_LIMITS, /* limits; memory and disk only grow */
    WIRE_FLUSH,   /* syncs and gives free space back, if `thorough` while frozen; gives `stamp` */
    WIRE_STOP,    /* ends the sandbox and keeps the disk */
    WIRE_DISCARD, /* ends the sandbox and deletes the disk */
    WIRE_SAVE_LAYER, /* the same, saving `skill` or the root as target; gives `layer_bytes` */
    WIRE_KEEPER_OPS
};

#define WIRE_NAME_SIZE 256
#define WIRE_MAX_SKILLS 1000

struct wire_skill {
    char layer[ID_SIZE];
    char name[WIRE_NAME_SIZE];
};

struct wire_keeper_request {
    uint32_t op;
    uint32_t thorough;
    uint32_t unanswered; /* nobody waits for a reply */
    struct wire_limits limits;
    char target[ID_SIZE];
    char skill[WIRE_NAME_SIZE];
};

struct wire_usage {
    uint64_t cpu_us;
    uint64_t throttled_us;
    uint64_t memory_bytes;
    uint64_t cached_bytes; /* the part of that which is files, and which the kernel can drop */
    uint64_t memory_kills;
    uint64_t processes;
    uint64_t refused_forks;
    uint64_t disk_free_bytes;
    uint64_t disk_free_files;
    uint64_t disk_used_bytes;
    struct wire_limits limits; /* those that hold */
};

/* ---- From a keeper to its init, once. ---- */

struct wire_setup {
    uint32_t unified; /* cgroup v2 */
    uint64_t run_capabilities;
};

enum wire_setup_fds {
    WIRE_FD_FILTER,  /* the compiled seccomp filter */
    WIRE_FD_SCRIPTS, /* a writable mount of WIRE_SCRIPTS */
    WIRE_FD_GROUPS,  /* the cgroup in which init makes a group for each run */
    WIRE_FD_JOINS    /* on v1, from here on: the `tasks` files that a run writes itself into */
};

/* ---- To init. Descriptors: the channel, then as noted. ---- */

#define WIRE_PATH_SIZE 4096
#define WIRE_MAX_PROCESSES 128 /* channels that one init serves at once */
#define WIRE_MAX_DEPTH 32      /* of a recursive listing */

#define WIRE_CA_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define WIRE_DISK_FULL "the sandbox's disk is full; delete files or raise resources.disk_mb"

enum wire_guest_op {
    WIRE_PROCESS, /* [a warm spare's socket]; the channel then takes wire_process_request */
    WIRE_KILL_TAGGED,
    WIRE_COUNT_PROGRAMS, /* gives as `usage.processes` the runs of which any process is left */
    WIRE_OBSERVE,        /* a run's `number` as the tag; gives `observation` */
    WIRE_FILE_OPEN,      /* path; gives `file`, and a descriptor if that is a regular file */
    WIRE_FILE_CREATE,    /* gives a descriptor to a file with no name yet */
    WIRE_FILE_COMMIT,    /* path, [that descriptor] */
    WIRE_FILE_REMOVE,    /* path, recursive */
    WIRE_FILE_LIST, /* path, recursive, most; gives `truncated`, and a file of wire_entry if any */
    WIRE_TRUST,     /* [a file of certificates for WIRE_CA_BUNDLE] */
    WIRE_TRUST_FULLY,   /* the same, and for each bundle that Python carries, pip's included */
    WIRE_ATTACH_SKILLS, /* [the mount that WIRE_MOUNT_SKILLS gave] */
    /* As sandbox_step in sandbox/driver.h. `recursive` has wire_run_flags. */
    WIRE_NAME_UPLOADS, /* [a file of its text] */
    WIRE_BEFORE_RUN,   /* likewise */
    WIRE_AFTER_RUN,    /* its age as `tag`, most; gives a file of wire_entry if any */
    WIRE_SOCKET_V4,    /* these three give a new socket of the sandbox's network */
    WIRE_SOCKET_V6,
    WIRE_SOCKET_DIAGNOSTICS,
    WIRE_GUEST_OPS
};

#define WIRE_ARRANGE_MAX (2U << 20)

enum wire_run_flags {
    WIRE_RUN_IS_ALONE = 1 << 0,
    WIRE_RUN_BORROWS = 1 << 1
};

/* As sandbox_listing_kind in sandbox/driver.h. */
enum wire_listing_kind {
    WIRE_LIST_FOLDER,
    WIRE_LIST_TREE,
    WIRE_LIST_OUTPUTS,
    WIRE_LIST_WRITERS
};

struct wire_guest_request {
    uint32_t op;
    uint32_t recursive; /* of a listing, a wire_listing_kind */
    uint32_t most;
    uint64_t tag;
    char path[WIRE_PATH_SIZE]; /* as base/workdir_path.h says */
};

/* In a listing, each is followed by `name_length` bytes of name. */
struct wire_entry {
    uint64_t inode;
    uint64_t size;
    int64_t modified_ns;
    int64_t changed_ns;
    uint16_t mode;
    uint16_t is_being_written;
    uint32_t name_length;
};

/* ---- On a process's channel. Closing it before the process has ended kills it. ---- */

enum wire_process_op {
    WIRE_START,  /* wire_start_fds; answered by WIRE_STARTING, and later WIRE_EXITED */
    WIRE_KILL,   /* all that it started */
    WIRE_SIGNAL, /* signal, to the first process */
    WIRE_DRAIN   /* [pipes]: after the exit, output of its surviving children to throw away */
};

struct wire_process_request {
    uint32_t op;
    int32_t signal;
    uint64_t tag;
    /* A warm spare can't serve a start that has any of the rest. */
    uint32_t announce;      /* WIRE_STARTED follows WIRE_STARTING */
    uint16_t columns, rows; /* of a terminal, which takes the place of the three pipes */
    char user[64];
};

enum wire_start_fds {
    WIRE_FD_PROGRAM, /* a file that holds a wire_program */
    WIRE_FD_STDIN,
    WIRE_FD_STDOUT,
    WIRE_FD_STDERR,
    WIRE_START_FDS,
    WIRE_FD_EXECUTABLE = WIRE_START_FDS /* optional: run this file, and not one that argv names */
};

#define WIRE_PROGRAM_MAX (8U << 20)

/*
 * Followed by NUL-ended strings (the working folder, the script's name in WIRE_SCRIPTS or "",
 * the arguments, the environment), and then the script. src/guest/warm.py reads it too.
 */
struct wire_program {
    uint32_t argument_count;
    uint32_t variable_count;
    uint32_t script_length;
};

/* ---- Every reply. ---- */

enum wire_outcome {
    WIRE_DONE,
    WIRE_FAILED,   /* see `error` */
    WIRE_READY,    /* a spare is waiting, or `warm` is 0 because none will come */
    WIRE_STARTING, /* sent before the program can run, so that without it a retry is safe; gives
                      `number` */
    WIRE_EXITED,
    WIRE_STARTED /* gives `pid`, and the master of its terminal if it has one */
};

struct wire_reply {
    uint32_t outcome;
    union {
        struct {
            uint32_t layers_dropped; /* the disk had been used with another image */
        } launched;
        struct {
            int32_t status; /* as from wait() */
            uint32_t killed;
            uint32_t left_children;
            uint32_t drops; /* how often output of ended runs has been thrown away */
            uint64_t peak_memory_bytes;
        } exited;
        struct {
            uint32_t changed;
            uint64_t new_bytes; /* that a snapshot takes, or would */
        } copied;
        int64_t stamp;
        struct wire_usage usage;
        struct observation observation;
        uint32_t number; /* by which init knows a run */
        struct wire_entry file;
        uint64_t layer_bytes;
        uint32_t languages; /* a bit for each language_id whose interpreter is on the PATH */
        uint32_t lost_skills;
        uint32_t has_skills;
        uint32_t truncated;
        uint32_t warm;
        int32_t pid;
    };
    struct error error;
};

/* The CPUs that a sandbox is told it has. */
static inline unsigned wire_cpu_count(const struct wire_limits *limits)
{
    return (limits->cpu_milli + 999) / 1000;
}

/* What every run's environment has beside the image's own. Unbuffered output arrives live. */
#define WIRE_VARIABLES "HOME=/root", "USER=root", "PYTHONUNBUFFERED=1"

/* The variables by which libraries size their thread pools. */
#define WIRE_THREAD_VARIABLES                                                                 \
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS",      \
        "NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS", \
        "GOMAXPROCS"
