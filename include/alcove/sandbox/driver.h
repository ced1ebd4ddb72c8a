/*
 * What a kind of sandbox must be able to do. The layers above use only this, and never ask which
 * kind they have. Every operation may be called from several threads at once, and fails in bounded
 * time; when the sandbox has died or was closed meanwhile, with the code SANDBOX_GONE.
 *
 * A "disk" is whatever keeps a sandbox's files and installed packages while it does not run.
 * A "layer" is whatever keeps a built skill, or system packages, for other sandboxes to use.
 * Paths are as base/workdir_path.h says, with no empty, "." or ".." part.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "alcove/base/id.h"
#include "alcove/base/language.h"
#include "alcove/base/lock.h"
#include "alcove/base/observation.h"
#include "alcove/mask/mask.h"
#include "alcove/sandbox/config_values.h"

#define SANDBOX_GONE "sandbox_gone"
#define SANDBOX_PORT_CLOSED "port_closed"
#define SANDBOX_NOT_BINDABLE "secrets_not_bindable"
#define SANDBOX_MAX_PORTS 64
#define SANDBOX_SKILLS "/workspace/skills"
#define SANDBOX_MAX_SKILLS 1000
#define SANDBOX_ALL_LANGUAGES ((1U << LANGUAGE_COUNT) - 1)
/* Begins the id of a disk or a layer that has no file on this host. */
#define SANDBOX_REMOTE_PREFIX "r"

struct driver {
    const struct driver_ops *ops;
};

struct sandbox_entry {
    char *name; /* in a listing; any bytes but NUL */
    mode_t mode;
    bool is_being_written; /* only with SANDBOX_LIST_WRITERS */
    uint64_t size;
    uint64_t inode;
    int64_t modified_ns;
    int64_t changed_ns;
};

/* Sorted by name. */
struct sandbox_listing {
    struct sandbox_entry *entries;
    size_t count;
    bool truncated; /* the deepest entries are left out */
};

enum sandbox_listing_kind {
    SANDBOX_LIST_FOLDER,
    SANDBOX_LIST_TREE,
    /*
     * A tree's entries but for its folders, and for what is in dot folders, node_modules and
     * __pycache__. A link to a file of the workdir has that file's facts. The same of /mnt/data
     * follows, by paths from /workspace, less the uploads that are unchanged there.
     */
    SANDBOX_LIST_OUTPUTS,
    /* The same with `is_being_written`. Any later change to another file changes its times. */
    SANDBOX_LIST_WRITERS
};

#define SANDBOX_ARRANGE_MAX (2U << 20) /* of a text */

enum sandbox_step {
    /* The text has pairs of names, each with its NUL: a typed one, and its upload's own. */
    SANDBOX_NAME_UPLOADS,
    /* It has the run's folder and its skill's or "", each with its NUL, and then all that it says.
     */
    SANDBOX_BEFORE_RUN,
    /* It lists the documents that the run left in /workspace, and that the user lacks. */
    SANDBOX_AFTER_RUN
};

struct sandbox_arrangement {
    enum sandbox_step step;
    const struct buf *text;
    bool is_alone;  /* no other run is in the foreground, and one that begins is */
    bool borrows;   /* the uploads that it names with no folder are lent to /workspace */
    int64_t age_ms; /* of a run that has ended */
    size_t most;
};

/* The notes of service/outputs/ and output_delivery.c. */
struct sandbox_outputs {
    struct lock lock;            /* taken after the slot's, and held while files are copied */
    struct sandbox_listing seen; /* each file as it was when it was last dealt with */
    bool is_seen;
    struct output_writer *writers;
    json_t *told;         /* the paths that a notice `not_delivered` has had; or NULL */
    bool is_being_listed; /* under output_delivery.c's own lock */
    pthread_cond_t listed;
};

struct sandbox {
    const struct driver_ops *ops;
    atomic_uint refs;
    char disk[ID_SIZE]; /* not the one that was asked for, if the files had to move */
    char image[ID_SIZE];
    bool packages_lost;         /* the disk had been used with another image */
    bool is_distant;            /* its operations wait for another host */
    json_t *resources;          /* its limits, if they are not the configuration's */
    char skills_shown[ID_SIZE]; /* the caller's own note */
    struct lock contexts_lock;
    struct context *contexts; /* those of context.h */
    json_t *injected;         /* service/lifecycle/secret_inject.c's state, under the slot's lock */
    struct lock mask_lock;
    struct mask *mask;
    struct sandbox_outputs outputs;
    atomic_uint drops_told; /* the caller's own note of a sandbox_exit's `drops` */
    atomic_uint visits;     /* the caller's own count of connections from outside */
    json_t *previews_told;  /* service/network/preview_address.c's state, under the slot's lock */
};

struct sandbox_layer {
    char id[ID_SIZE];
    uint64_t bytes;
};

/* A layer of system packages, and the image that it was built on. Both are empty for none. */
struct sandbox_packages {
    char layer[ID_SIZE];
    char image[ID_SIZE];
};

struct sandbox_params {
    const struct config *config;
    const char *disk;  /* NULL for a new one */
    const char *image; /* the one that the disk was used with, kept while it exists */
    struct sandbox_packages packages; /* their image comes first; lost ones are left out */
    const json_t *skills;             /* those that show_skills() is about to be given, or NULL */
    bool single_run;
    bool files_only;             /* no code will run, so the disk is opened wherever it is */
    int64_t conversation;        /* its serial, for the connection log; 0 for a one-shot */
    const char *network_setting; /* what refusals call the configuration's `network` */
    bool network_closed;         /* from the start; see set_network_closed */
};

struct sandbox_usage {
    uint64_t cpu_us;
    uint64_t throttled_us; /* time spent waiting because of the CPU limit */
    uint64_t memory_bytes;
    uint64_t cached_bytes; /* the part of that which can be dropped */
    uint64_t memory_kills;
    uint64_t processes;
    uint64_t refused_forks;
    uint64_t disk_free_bytes;
    uint64_t disk_free_files;
    uint64_t disk_used_bytes;
    uint32_t memory_mb, disk_mb; /* its limits, which can lag behind the configuration's; or 0 */
};

/* Snapshots that share their space have ids that are alike from here on. */
#define SANDBOX_SERIES_AT 16

struct sandbox_copy {
    const char *disk, *image; /* the source: a disk, or a snapshot if the copy is to be a disk */
    struct sandbox *live;     /* the one that is using it, or NULL */
    bool is_snapshot;         /* the copy can only be copied again, and may share space */
    const char *sibling;      /* an earlier snapshot to share it with, or NULL */
    uint64_t room_bytes;      /* what a snapshot may add to that */
    enum {
        SANDBOX_COPY_AHEAD, /* it need not be true, and only makes the next one quick */
        SANDBOX_COPY_BESIDE_USE,
        SANDBOX_COPY_STILL /* programs are frozen, and the caller keeps the sandbox as it is */
    } mode;

    char id[ID_SIZE]; /* empty at first. Once it is set, the caller keeps or deletes that. */
    uint64_t new_bytes;
};

struct sandbox_activity {
    uint64_t cpu_us;   /* so far; it means nothing while the sandbox is paused */
    bool has_programs; /* that a run or a context has started, and that have not ended */
};

/* The driver's own programs. */
enum sandbox_helper {
    SANDBOX_NO_HELPER,
    /* For persistent workdirs. They work on the working folder. */
    SANDBOX_PACK,     /* writes a tar archive of it to standard output */
    SANDBOX_UNPACK,   /* reads one from standard input */
    SANDBOX_DESCRIBE, /* writes something that differs after any change to it */
    SANDBOX_FS_HELPER /* takes the arguments of guest/fs_helper/fs_helper.h */
};

struct sandbox_window {
    uint16_t columns, rows;
};

struct sandbox_program {
    const struct language *language; /* with no helper either, `arguments` is the command */
    const char *code;
    size_t code_length;
    bool is_cell;     /* the code is for the language's cell_starter */
    const char *file; /* in place of code: a script's path in the sandbox */
    enum sandbox_helper helper;
    const json_t *arguments;
    const json_t *environment;    /* over the image's own */
    const json_t *searched_first; /* folders to put before those of a variable such as PATH */
    bool finds_skill_paths;       /* relative paths that are missing are sought in $SKILL_DIR */
    const char *cwd;
    uint64_t tag;     /* see kill_tagged */
    const char *user; /* of the sandbox, NULL for root; if there is none, it exits with 125 */
    struct sandbox_window terminal; /* with any columns, it leads a session on a terminal */
    bool wants_pid;
};

/*
 * The descriptors don't block. The caller may close `input`; the rest are the driver's. A terminal
 * has all output in the first, with -1 for the second, and its end may show as a failure to read.
 */
struct sandbox_process {
    int input;
    int output[2];         /* standard output and error */
    int ended;             /* becomes readable when wait() has its answer */
    pid_t pid;             /* inside the sandbox; only with `wants_pid` or a terminal */
    bool uses_spare, warm; /* the driver's own notes */
    uint32_t number;       /* likewise */
};

#define SANDBOX_PROCESS_INIT \
    ((struct sandbox_process){.input = -1, .output = {-1, -1}, .ended = -1})

struct sandbox_exit {
    int code; /* -1 if a signal ended it */
    int signal;
    bool killed; /* by kill() or kill_tagged() */
    bool left_children;
    uint32_t drops; /* how often the sandbox has thrown output of ended runs' children away */
    uint64_t peak_memory_bytes;
};

struct sandbox_file {
    struct sandbox *sandbox;
};

typedef void sandbox_notice_fn(void *data, const char *code, const char *detail);

struct driver_ops {
    /*
     * Refuses a configuration that asks for what the driver can't enforce, and with `binds_secrets`
     * one for which set_secrets() would be given credentials. It asks nobody. Optional.
     */
    int (*check_config)(struct driver *, const struct config *config, bool binds_secrets,
                        struct error *);
    /* Whether sandboxes of this configuration could be made, without making one. */
    int (*check_available)(struct driver *, const struct config *config, struct error *);
    /* Gives 0 if the requested disk must first move to a new sandbox. Optional; for the router. */
    int (*suits)(struct driver *, const struct sandbox_params *, struct error *);
    struct sandbox *(*open)(struct driver *, const struct sandbox_params *, struct error *);
    /* What its template says is installed, or NULL. The caller frees it. Optional. */
    char *(*about)(struct driver *, const struct config *config);
    /*
     * A bit for each language_id whose interpreter may be in its template, or in `image` if that is
     * given and still there. It starts no sandbox. Optional.
     */
    unsigned (*languages)(struct driver *, const struct config *config, const char *image);
    /* Whether its `resources` are what a sandbox gets. Otherwise only a sandbox can tell. Only the
     * router has it. */
    bool (*applies_resources)(struct driver *, const struct config *config);
    /* Those that such a configuration could name, each with `name` and `about`. */
    json_t *(*templates)(struct driver *, const struct config *config, struct error *);
    /* Facts for administrators. */
    json_t *(*status)(struct driver *);
    void (*shut_down)(struct driver *);

    /*
     * A copy is durable, and keeps its image from being removed. Gives 0 if there is no true one
     * yet: `new_bytes` is more than the room, or it must be made still. Trying again costs less.
     */
    int (*copy_disk)(struct driver *, struct sandbox_copy *, struct error *);
    /* One that no sandbox is using. */
    int (*delete_disk)(struct driver *, const char *disk, struct error *);
    bool (*has_disk)(struct driver *, const char *disk);
    /* The space that it takes on this host, or 0; for a snapshot, together with its siblings.
     * Optional. */
    uint64_t (*disk_bytes)(struct driver *, const char *disk);
    /* The ids of the disks that were there before the driver started. */
    json_t *(*old_disks)(struct driver *, struct error *);
    /*
     * Of these objects, those whose `disk` only a node has that the configuration has left, and
     * that does not answer or else `even_if_up`. Not the local driver's.
     */
    json_t *(*find_stranded)(struct driver *, const struct config *config, const json_t *disks,
                             bool even_if_up, struct error *);

    /* A layer of packages keeps its image in being. Deleting a missing layer is no error. */
    bool (*has_layer)(struct driver *, const char *layer);
    int (*delete_layer)(struct driver *, const char *layer, struct error *);
    json_t *(*old_layers)(struct driver *, struct error *);
    /*
     * Makes a durable layer of the folder `skill` in SANDBOX_SKILLS, or with NULL of what was
     * changed outside /workspace, in a sandbox that had no packages. It ends the sandbox; close()
     * still follows.
     */
    int (*save_layer)(struct sandbox *, const char *skill, struct sandbox_layer *, struct error *);
    /*
     * Makes SANDBOX_SKILLS hold just these, outside the archives, while programs go on. What code
     * changes in them stays on the disk, and is seen only with that same layer. `skills` maps names
     * to layers. Gives how many are left out because they are lost.
     */
    int (*show_skills)(struct sandbox *, const json_t *skills, struct error *);

    /* Ends the sandbox, also on failure. A disk that is kept is durable afterwards. */
    int (*close)(struct sandbox *, bool keep_disk, struct error *);
    /* Called by sandbox_unref(). */
    void (*free)(struct sandbox *);
    bool (*alive)(struct sandbox *);
    int (*pause)(struct sandbox *, struct error *);
    int (*resume)(struct sandbox *, struct error *);
    /* Makes what was written durable. If the host had no space for it, the sandbox dies. */
    int (*sync)(struct sandbox *, struct error *);
    /* Only which files there are, and their names. Optional. */
    int (*sync_names)(struct sandbox *, struct error *);
    /* As sync(), and gives the disk's free space back. */
    int (*flush)(struct sandbox *, struct error *);
    /* Whether usage() would wait for a flush or a copy now. Optional. */
    bool (*is_flushing)(struct sandbox *);
    /*
     * A number that changes when something reaches its disk, as at any fsync() inside. Optional:
     * without it, that may have happened at any time.
     */
    int64_t (*disk_stamp)(struct sandbox *);
    /* Makes a new disk's name durable, so that a power cut can't take all that was synced.
     * Optional. */
    int (*keep_disk)(struct sandbox *, struct error *);
    /* Applies the configuration's `resources`. Memory and disk only grow. Optional. */
    int (*set_resources)(struct sandbox *, const struct config *config, struct error *);
    /*
     * The disk's figures and how often the limits were hit; or if `thorough`, all that it takes of
     * this host, without waiting for any other.
     */
    int (*usage)(struct sandbox *, bool thorough, struct sandbox_usage *, struct error *);
    /* It wakes no paused sandbox. */
    int (*activity)(struct sandbox *, struct sandbox_activity *, struct error *);

    /* Once closing returns, no connection is open and nothing leaves, paused or not. */
    int (*set_network_closed)(struct sandbox *, bool closed, struct error *);
    /*
     * Replaces the configuration's `network`, paused or not, and cuts the connections that the new
     * one refuses. A closed network stays closed. After a failure the sandbox must be closed.
     */
    int (*set_network)(struct sandbox *, const json_t *network, struct error *);
    /* Likewise its rules of egress/egress_override.h. Optional. */
    int (*override_network)(struct sandbox *, const json_t *rules, struct error *);
    /*
     * Replaces the credentials (egress/credential.h) that its requests get on their way out, and
     * the mask for its connection log. Even if this fails, those that were left out stop working.
     */
    int (*set_secrets)(struct sandbox *, const json_t *credentials, struct mask *, struct error *);
    /* Gives the network's refusals and failures since the cursor was taken. Optional. */
    uint64_t (*network_cursor)(struct sandbox *);
    void (*network_notices)(struct sandbox *, uint64_t cursor, sandbox_notice_fn *, void *data);

    /* If this fails, nothing of the program has run. */
    int (*spawn)(struct sandbox *, const struct sandbox_program *, struct sandbox_process *,
                 struct error *);
    /* Asks for the end of the process and all that it started; `ended` tells when that is done. */
    void (*kill)(struct sandbox *, struct sandbox_process *);
    /* To the first process alone. Neither does anything once that has ended. */
    void (*signal)(struct sandbox *, struct sandbox_process *, int number);
    void (*resize)(struct sandbox *, struct sandbox_process *, struct sandbox_window);
    /* What it and all that it started are doing, until forget(). It may fail while paused. */
    int (*observe)(struct sandbox *, const struct sandbox_process *, struct observation *,
                   struct error *);
    int (*wait)(struct sandbox *, struct sandbox_process *, struct sandbox_exit *, struct error *);
    /*
     * Kills a process that has not ended. Children that outlive it can go on printing, but a
     * terminal is hung up.
     */
    void (*forget)(struct sandbox *, struct sandbox_process *);
    int (*kill_tagged)(struct sandbox *, uint64_t tag, struct error *);

    /* The lowest SANDBOX_MAX_PORTS that listen for TCP on any loopback address, in order. */
    json_t *(*ports)(struct sandbox *, struct error *);
    /* Gives a stream socket to one, which doesn't block, or fails with SANDBOX_PORT_CLOSED. */
    int (*connect)(struct sandbox *, uint16_t port, struct error *);

    /* Sets *file only for a regular file, and *entry for anything that exists. */
    int (*file_open)(struct sandbox *, const char *path, struct sandbox_entry *entry,
                     struct sandbox_file **file, struct error *);
    ssize_t (*file_read)(struct sandbox_file *, void *bytes, size_t size, struct error *);
    /* The file appears, whole and with its folders, when it is committed; sync() may follow. */
    struct sandbox_file *(*file_create)(struct sandbox *, struct error *);
    int (*file_write)(struct sandbox_file *, const void *bytes, size_t length, struct error *);
    int (*file_commit)(struct sandbox_file *, const char *path, struct error *);
    void (*file_close)(struct sandbox_file *);
    int (*remove)(struct sandbox *, const char *path, bool recursive, struct error *);
    int (*list)(struct sandbox *, const char *path, enum sandbox_listing_kind, size_t most,
                struct sandbox_listing *, struct error *);
    /* Makes its folders work as models expect. Only SANDBOX_AFTER_RUN takes a listing. */
    int (*arrange)(struct sandbox *, const struct sandbox_arrangement *, struct sandbox_listing *,
                   struct error *);
};

/* For a driver: the common part of a new one, with one reference. */
struct sandbox sandbox_make(const struct driver_ops *ops, bool is_distant);
struct sandbox *sandbox_ref(struct sandbox *sandbox);
/* The last reference frees it. If it was not closed, it ends then, and its disk stays. */
void sandbox_unref(struct sandbox *sandbox);
DEFINE_AUTO(struct sandbox *, sandbox_unref);
/* Closes it, logging a failure, and drops this reference. */
void sandbox_discard(struct sandbox *sandbox, bool keep_disk);

/*
 * What must be covered in any text that comes out of it, or NULL. It changes as secrets do, so a
 * stream asks again for each piece. The caller releases it.
 */
struct mask *sandbox_mask(struct sandbox *sandbox);
void sandbox_set_mask(struct sandbox *sandbox, struct mask *mask);

/* For a driver's forget(). */
void sandbox_process_close(struct sandbox_process *process);

void sandbox_file_close(struct sandbox_file *file);
DEFINE_AUTO(struct sandbox_file *, sandbox_file_close);

void sandbox_listing_sort(struct sandbox_listing *listing);
const struct sandbox_entry *sandbox_listing_find(const struct sandbox_listing *listing,
                                                 const char *name);
/* Whether they have the same inode, size, mode and times. */
bool sandbox_entry_equal(const struct sandbox_entry *one, const struct sandbox_entry *other);
/* Whether it has an equal entry of that name. */
bool sandbox_listing_has(const struct sandbox_listing *listing, const struct sandbox_entry *entry);
struct sandbox_listing sandbox_listing_copy(const struct sandbox_listing *listing);
void sandbox_listing_release(struct sandbox_listing *listing);
#define AUTO_LISTING __attribute__((cleanup(sandbox_listing_release)))

/* Fills `err` with SANDBOX_GONE, and gives -1. */
int sandbox_gone(struct error *err);
