#include "alcove/service/storage.h"

#include "alcove/base/fs.h"

const struct field storage_fields[] = {
    FIELD_END,
};

int storage_open(struct service *service, int workspace_dir, struct error *err)
{
    int blob_dir;

    service->workspaces = blob_store_in(workspace_dir);
    blob_dir = fs_make_dir(service->data_dir, "blobs", 0700, err);
    if (blob_dir < 0)
        return -1;
    service->blobs = blob_store_in(blob_dir);
    return 0;
}
