/*
 * Building a seccomp filter. It allows only the native ABI. A call that has no rule fails with
 * ENOSYS, on which programs fall back from calls that are newer than the filter.
 */
#pragma once

#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>

#include "alcove/base/error.h"
#include <stddef.h>
#include <stdint.h>

/* The flags of clone() that make a namespace. */
#define SYSCALL_FILTER_NAMESPACES                                                              \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
     CLONE_NEWCGROUP)

struct syscall_filter {
    scmp_filter_ctx context;
    bool failed;       /* stays set, and is reported by the last step */
    bool may_be_newer; /* it may name calls that this libseccomp does not know */
};

struct syscall_filter_rule {
    const char *name;
    struct scmp_arg_cmp only_if[3];
};

struct syscall_filter syscall_filter_new(void);
/* A call that this architecture lacks is passed over. */
void syscall_filter_add(struct syscall_filter *filter, uint32_t action,
                        const struct syscall_filter_rule *rules, size_t count);
/* The same for whole calls. Each group has names with spaces between them. */
void syscall_filter_add_names(struct syscall_filter *filter, uint32_t action,
                              const char *const *groups, size_t count);

/* Either of these releases it. Loading is for good, and for every thread. */
int syscall_filter_load(struct syscall_filter *filter, struct error *err);
int syscall_filter_export(struct syscall_filter *filter, int file, struct error *err);
