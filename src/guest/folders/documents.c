#include "guest/folders/documents.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/statvfs.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/text.h"
#include "guest/files.h"
#include "guest/listing.h"

#define MOST_DEPTH 8
/* What is read of the folders in which no name has changed. */
#define QUIET_FOLDERS 48
#define QUIET_FOLDERS_OF_STILL_DISK 6
#define QUIET_ENTRIES 512
#define QUIET_ENTRIES_EACH 128

struct walk {
    const struct guest *guest;
    int64_t since_ns, deadline;
    uint32_t room;
    struct buf *entries;
    struct buf folders; /* of the next level: paths that end with "/" and a NUL */
    unsigned quiet_folders, quiet_entries;
    bool is_still; /* only files that were there can have been written to */
};

static bool is_among(const char *word, const char *const *words)
{
    for (; *words; words++)
        if (strcasecmp(word, *words) == 0)
            return true;
    return false;
}

static bool is_document(const char *name)
{
    /* clang-format off */
    static const char *const endings[] = {
        "pdf", "docx", "doc", "odt", "rtf", "epub", "md", "txt", "html", "htm", "ipynb",
        "xlsx", "xlsm", "xls", "ods", "csv", "tsv", "parquet", "pptx", "ppt", "odp",
        "sav", "dta", "feather", "h5", "npy", "npz", "pkl", "joblib", "obj", "glb", "drawio", "gexf",
        "json", "jsonl", "xml", "yaml", "yml", "db", "sqlite", "sql", "patch", "diff", "tex",
        "ics", "vcf", "eml", "srt", "vtt", "geojson", "kml", "gpx", "stl", "dxf",
        "png", "jpg", "jpeg", "gif", "webp", "svg", "bmp", "tif", "tiff", "avif", "heic", "ico", "eps",
        "mp3", "wav", "ogg", "opus", "flac", "m4a", "aac", "mid", "midi",
        "mp4", "webm", "mov", "mkv", "avi",
        "zip", "tar", "gz", "tgz", "bz2", "xz", "zst", "7z", NULL};
    /* clang-format on */
    static const char *const of_programs[] = {"requirements.txt",  "CMakeLists.txt", "README.md",
                                              "LICENSE.txt",       "robots.txt",     "package.json",
                                              "package-lock.json", "tsconfig.json",  NULL};
    const char *dot = strrchr(name, '.');

    return dot && is_among(dot + 1, endings) && !is_among(name, of_programs);
}

static bool is_passed_over(const char *folder, const char *name)
{
    static const char *const anywhere[] = {"node_modules", "__pycache__", "site-packages",
                                           "templates",    "CMakeFiles",  NULL};

    return (!*folder && (text_equal(name, WIRE_OUTPUTS) || text_equal(name, WIRE_SKILLS))) ||
           is_among(name, anywhere) || text_ends(name, ".dist-info") ||
           text_ends(name, ".egg-info");
}

static bool is_repository_or_venv(int dir)
{
    return faccessat(dir, ".git", F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
           faccessat(dir, "pyvenv.cfg", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* tar, unzip and `cp -p` give a file its old time, which may be in another zone's future. */
static bool is_new(const struct walk *walk, const struct wire_entry *entry)
{
    return entry->size && entry->modified_ns >= walk->since_ns &&
           entry->modified_ns <= entry->changed_ns && entry->changed_ns >= walk->since_ns;
}

static void visit(struct walk *walk, int dir, const char *folder, const struct dirent *item)
{
    const char *name = item->d_name;
    struct wire_entry entry;
    struct stat found;

    if (*name == '.')
        return;
    if (item->d_type == DT_DIR && !is_passed_over(folder, name))
        buf_printf(&walk->folders, "%s%s/%c", folder, name, '\0');
    if (item->d_type != DT_REG || !is_document(name) ||
        fstatat(dir, name, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    entry = files_entry_of(&found);
    if (is_new(walk, &entry) && listing_add(walk->entries, folder, name, entry))
        walk->room--;
}

static bool goes_on(const struct walk *walk)
{
    return walk->room && (!walk->is_still || walk->quiet_folders <= QUIET_FOLDERS_OF_STILL_DISK) &&
           clock_mono_ms() < walk->deadline;
}

static void read_folder(struct walk *walk, const char *folder)
{
    AUTO_FD int dir = fs_openat2(walk->guest->workdir, *folder ? folder : ".", O_DIRECTORY,
                                 RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    AUTO(closedir) DIR *items = NULL;
    const struct dirent *item;
    struct stat found;
    bool is_quiet;

    if (dir < 0 || fstat(dir, &found) < 0)
        return;
    is_quiet = files_entry_of(&found).changed_ns < walk->since_ns;
    if ((is_quiet &&
         (++walk->quiet_folders > QUIET_FOLDERS || walk->quiet_entries > QUIET_ENTRIES)) ||
        (*folder && is_repository_or_venv(dir)) || !(items = fdopendir(dir)))
        return;
    (void)TAKE_FD(dir); /* closed with `items` */
    for (unsigned quiet = 0; quiet < QUIET_ENTRIES_EACH && goes_on(walk) && (item = fs_next(items));
         quiet += is_quiet) {
        walk->quiet_entries += is_quiet;
        visit(walk, dirfd(items), folder, item);
    }
}

static bool has_changed(const struct guest *guest, struct documents_disk *disk, int64_t since_ns)
{
    struct statvfs now;

    if (fstatvfs(guest->workdir, &now) < 0 || !now.f_files)
        return true;
    if (now.f_bfree != disk->free_blocks || now.f_ffree != disk->free_files)
        *disk = (struct documents_disk){now.f_bfree, now.f_ffree, clock_wall_ms() * 1000000};
    return disk->changed_ns >= since_ns;
}

void documents_find(const struct guest *guest, struct documents_disk *disk, int64_t since_ns,
                    uint32_t most, struct buf *entries)
{
    struct walk walk = {guest, since_ns, clock_mono_ms() + DOCUMENTS_MOST_MS,
                        most,  entries,  .folders = BUF_INIT(entries->limit)};

    walk.is_still = !has_changed(guest, disk, since_ns);
    read_folder(&walk, "");
    for (int depth = 1; depth < MOST_DEPTH && walk.folders.length; depth++) {
        AUTO_BUF struct buf level = walk.folders;

        walk.folders = BUF_INIT(level.limit);
        for (size_t at = 0; at < level.length && goes_on(&walk); at += strlen(level.data + at) + 1)
            read_folder(&walk, level.data + at);
    }
    buf_release(&walk.folders);
}
