#include "guest/folders/unnamed_use.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "alcove/wire.h"

void unnamed_use_watch(void)
{
    if (symlink("/workspace/" WIRE_UPLOADS, UNNAMED_USE_LINK) == 0)
        unnamed_use_forget();
}

bool unnamed_use_has_happened(void)
{
    struct stat link;

    if (lstat(UNNAMED_USE_LINK, &link) == 0)
        return link.st_atime != 0;
    unnamed_use_watch(); /* code has removed it */
    return false;
}

void unnamed_use_forget(void)
{
    const struct timespec times[] = {{0}, {.tv_nsec = UTIME_OMIT}};

    utimensat(AT_FDCWD, UNNAMED_USE_LINK, times, AT_SYMLINK_NOFOLLOW);
}
