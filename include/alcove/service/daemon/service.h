/* Starting and stopping the service, and whether it is well. */
#pragma once

#include "alcove/service/core/service.h"

/*
 * Opens the database in the current directory. The first start makes the workspace `default`, and
 * makes `first_key`, if it is given, a system administrator's key. `data_dir` stays the caller's.
 */
struct service *service_open(json_t *options, int data_dir, const char *first_key,
                             struct error *err);
/* Opens the vault with the master key in `key_dir`, which stays the caller's. */
int service_unlock(struct service *service, int key_dir, const char *path, struct error *err);
/* `ca_pem` is the text of gateway.ca_file, or NULL. No sandbox can reach `api_port` on the host. */
int service_start_gateway(struct service *service, const char *ca_pem, uint16_t api_port,
                          struct error *err);
/* Takes over the local driver and the folder of archives, and mends what a crash left. */
int service_start(struct service *service, struct driver *driver, int workspace_dir,
                  struct error *err);
/* Refuses new work and ends the runs, so that nothing keeps a request waiting. */
void service_interrupt(struct service *service);
/* Stops every sandbox, keeping its disk. */
void service_close(struct service *service);
DEFINE_AUTO(struct service *, service_close);

/* Fails unless the database can be read. */
int service_check_health(const struct service *service, struct error *err);
/* Fails with 503 unless a run on the system default could be taken. The error is public. */
int service_check_ready(struct service *service, struct error *err);
int service_read_boot(char boot[SERVICE_BOOT_SIZE], struct error *err);
