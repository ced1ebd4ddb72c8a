#include "root/privilege/syscall_filter.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/scope.h"

struct syscall_filter syscall_filter_new(void)
{
    const uint32_t unknown = SCMP_ACT_ERRNO(ENOSYS), binary_tree = 2;
    scmp_filter_ctx context = seccomp_init(unknown);

    return (struct syscall_filter){
        .context = context,
        .failed = !context || seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, unknown) < 0 ||
                  seccomp_attr_set(context, SCMP_FLTATR_CTL_NNP, 1) < 0 ||
                  seccomp_attr_set(context, SCMP_FLTATR_CTL_TSYNC, 1) < 0 ||
                  seccomp_attr_set(context, SCMP_FLTATR_API_SYSRAWRC, 1) < 0 ||
                  seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, binary_tree) < 0};
}

void syscall_filter_add(struct syscall_filter *filter, uint32_t action,
                        const struct syscall_filter_rule *rules, size_t count)
{
    for (const struct syscall_filter_rule *rule = rules; rule < rules + count; rule++) {
        int number = seccomp_syscall_resolve_name(rule->name);
        unsigned conditions = 0;

        while (conditions < COUNT_OF(rule->only_if) && rule->only_if[conditions].op)
            conditions++;
        if (number == __NR_SCMP_ERROR && !filter->may_be_newer)
            filter->failed = true;
        if (number >= 0 &&
            seccomp_rule_add_array(filter->context, action, number, conditions, rule->only_if) < 0)
            filter->failed = true;
    }
}

void syscall_filter_add_names(struct syscall_filter *filter, uint32_t action,
                              const char *const *groups, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *names = mem_strdup(groups[i]);

        for (char *rest = names, *name; (name = strsep(&rest, " "));)
            syscall_filter_add(filter, action, &(struct syscall_filter_rule){.name = name}, 1);
    }
}

static int finish(struct syscall_filter *filter, int result, const char *step, struct error *err)
{
    seccomp_release(filter->context);
    errno = -result;
    return result < 0 ? error_errno(err, "%s the seccomp filter", step) : 0;
}

int syscall_filter_load(struct syscall_filter *filter, struct error *err)
{
    return finish(filter, filter->failed ? -EINVAL : seccomp_load(filter->context), "load", err);
}

int syscall_filter_export(struct syscall_filter *filter, int file, struct error *err)
{
    return finish(filter, filter->failed ? -EINVAL : seccomp_export_bpf(filter->context, file),
                  "compile", err);
}
