/* The file of master keys: a line of 64 hex digits for each. It has two only during a rotation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "alcove/base/error.h"

#define KEYRING_FILE "master.key"
#define KEYRING_MAX 16
#define KEYRING_KEY_BYTES 32
#define KEYRING_ID_SIZE 17

struct master_key {
    char id[KEYRING_ID_SIZE]; /* derived from the key, and no secret */
    unsigned char bytes[KEYRING_KEY_BYTES];
};

struct keyring {
    size_t count;
    struct master_key keys[KEYRING_MAX];
};

void keyring_wipe(struct keyring *ring);
#define AUTO_KEYRING __attribute__((cleanup(keyring_wipe)))

/* A missing file gives no keys. */
int keyring_read(int dir, struct keyring *ring, struct error *err);
/* In one step, durably. */
int keyring_write(int dir, const struct keyring *ring, struct error *err);

/* Adds a random key, in place of the last if the ring is full. */
const struct master_key *keyring_generate(struct keyring *ring);
/* `id` may be NULL. */
const struct master_key *keyring_find(const struct keyring *ring, const char *id);
