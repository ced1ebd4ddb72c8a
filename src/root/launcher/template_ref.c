#include "root/launcher/template_ref.h"

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"

int template_ref_add(const struct launcher_shared *shared, const char *image, int dir,
                     const char *id, struct error *err)
{
    AUTO_FREE char *folder = mem_printf("images/%s/private/pins", image);
    AUTO_FREE char *by_descriptor = mem_printf("/proc/self/fd/%d/%s", dir, id);
    AUTO_FREE char *target = realpath(by_descriptor, NULL);
    AUTO_FD int refs = fs_make_dir(shared->templates, folder, 0700, err);

    if (refs < 0)
        return err->errnum == ENOENT || err->errnum == EROFS ? 0 : -1;
    if (!target || symlinkat(target, refs, id) < 0)
        return error_errno(err, "pin the template");
    return 0;
}

void template_ref_remove(const struct launcher_shared *shared, const char *id)
{
    struct error no_images;
    AUTO(closedir) DIR *images = fs_list(shared->templates, "images", &no_images);

    for (struct dirent *image; images && (image = fs_next(images));) {
        AUTO_FREE char *ref = mem_printf("%s/private/pins/%s", image->d_name, id);

        unlinkat(dirfd(images), ref, 0);
    }
}
