#include "root/disk/loop.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include "alcove/base/scope.h"

#define ATTEMPTS 64

int loop_attach(int file, char path[LOOP_PATH_SIZE], struct error *err)
{
    struct loop_config config = {
        .fd = (uint32_t)file, .block_size = 4096, .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    AUTO_FD int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);

    if (control < 0)
        return error_errno(err, "open /dev/loop-control");
    /* Everyone who asks at once is offered the same device. systemd takes this lock too. */
    if (flock(control, LOCK_EX) < 0)
        return error_errno(err, "lock /dev/loop-control");
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        AUTO_FD int device = -1;

        if (number < 0)
            return error_errno(err, "find a free loop device");
        snprintf(path, LOOP_PATH_SIZE, "/dev/loop%d", number);
        device = open(path, O_RDWR | O_CLOEXEC);
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0)
            return TAKE_FD(device);
        if (errno != EBUSY && errno != ENXIO)
            break;
    }
    return error_errno(err, "attach the disk to %s", path);
}
