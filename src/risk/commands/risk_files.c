/* Programs that change, fetch or send files: which of their arguments is what. */
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "risk/commands/risk_command.h"

static const char *last_operand(const struct risk_command *c)
{
    return risk_command_operand(c, c->operands.count - 1);
}

static void write_each(struct risk_command *c, size_t first)
{
    for (size_t i = first; i < c->operands.count; i++)
        risk_path_write(c->scan, c->operands.items[i]);
}

void risk_files_remove(struct risk_command *c)
{
    bool recursive = text_equal(c->name, "rimraf") ||
                     risk_command_option(c, "-r -R --recursive --recursiv --recur --rec --r");

    for (size_t i = 0; i < c->operands.count; i++)
        risk_path_delete(c->scan, c->operands.items[i], recursive);
    c->output = "";
}

void risk_files_write(struct risk_command *c)
{
    write_each(c, 0);
    c->output = "";
}

void risk_files_write_first(struct risk_command *c)
{
    risk_path_write(c->scan, risk_command_operand(c, 0));
}

/* Programs that work on the current folder, or on the one that -C names. */
void risk_files_write_here(struct risk_command *c)
{
    const char *folder = risk_command_option(c, "-C --directory");

    risk_path_write(c->scan, folder ? folder : ".");
}

/* chmod and chown leave the contents as they are. */
void risk_files_attributes(struct risk_command *c)
{
    size_t first = risk_command_option(c, "-r -w -x --reference") ? 0 : 1;

    for (size_t i = first; i < c->operands.count; i++) {
        const char *contents = risk_path_contents(c->scan, c->operands.items[i]);

        risk_path_write(c->scan, c->operands.items[i]);
        risk_path_store(c->scan, c->operands.items[i], contents);
    }
    c->output = "";
}

void risk_files_copy(struct risk_command *c)
{
    if (text_equal(c->name, "install") && risk_command_option(c, "-d"))
        write_each(c, 0);
    else if (!risk_command_option(c, "-t --target-directory"))
        risk_path_write(c->scan, c->operands.count > 1 ? last_operand(c) : ".");
    c->output = "";
}

/* Taking a file from its folder changes that folder too. */
void risk_files_move(struct risk_command *c)
{
    if (c->operands.count > 1 && text_equal(last_operand(c), "/dev/null"))
        risk_path_delete(c->scan, c->operands.items[0], false);
    risk_files_write(c);
}

/* Some programs read URLs as well as files. */
void risk_files_read_urls(struct risk_command *c)
{
    for (size_t i = 0; i < c->args.count; i++)
        if (risk_path_is_remote(c->args.items[i]))
            risk_reason_add(c->scan, RISK_NETWORK, "connects to", c->args.items[i]);
}

/* Converters write their last operand. */
void risk_files_convert(struct risk_command *c)
{
    risk_files_read_urls(c);
    if (c->operands.count > 1 || risk_command_option(c, "-i"))
        risk_path_write(c->scan, last_operand(c));
}

void risk_files_tee(struct risk_command *c)
{
    write_each(c, 0);
    c->output = risk_command_read(c, "-");
    for (size_t i = 0; !c->options.count && i < c->operands.count; i++)
        risk_path_store(c->scan, c->operands.items[i], c->output);
}

void risk_files_dd(struct risk_command *c)
{
    for (size_t i = 0; i < c->operands.count; i++)
        if (text_starts(c->operands.items[i], "of="))
            risk_path_write(c->scan, c->operands.items[i] + strlen("of="));
}

static void flag_escape(struct risk_command *c)
{
    risk_reason_add(c->scan, RISK_UNKNOWN, "has a script that may run commands or write files",
                    NULL);
}

void risk_files_sed(struct risk_command *c)
{
    const char *script = risk_command_option(c, "-e --expression");

    if (risk_command_option(c, "-i --in-place"))
        write_each(c, script ? 0 : 1);
    script = script ? script : risk_command_operand(c, 0);
    script += strspn(script, "0123456789,$ ");
    if (risk_command_option(c, "-f --file") || text_equal(script, "e") ||
        text_starts(script, "e ") || text_starts(script, "w /") || strstr(script, "/w /") ||
        text_ends(script, "/e") || text_ends(script, "/ge"))
        flag_escape(c);
}

static bool awk_writes_outside(const char *quoted)
{
    AUTO_FREE char *path = mem_strndup(quoted, strcspn(quoted, "\""));

    return *path == '/' ? !risk_path_is_harmless(path) : text_starts(path, "skills/");
}

/* Whether an awk program calls system(), or uses a pipe or a file beyond the current folder. */
static bool awk_escapes(const char *at)
{
    bool printing = false;

    for (; *at; at++) {
        const char *next = strchr("|>", *at) ? at + 1 + strspn(at + 1, " ") : "";

        if (text_starts(at, "system(") || text_starts(at, "system (") ||
            text_starts(at, "\"/inet") || text_starts(next, "getline"))
            return true;
        if (printing && *at == '|' && *next != '|' && at[-1] != '|')
            return true;
        if (printing && *next == '"' && awk_writes_outside(next + 1))
            return true;
        printing = text_starts(at, "print") || (printing && !strchr(";}\n", *at));
        if (*at != '"')
            continue;
        for (at++; *at && *at != '"'; at++)
            at += at[0] == '\\' && at[1];
        if (!*at)
            break;
    }
    return false;
}

void risk_files_awk(struct risk_command *c)
{
    const char *file = risk_command_option(c, "-f --file");
    const char *program = file ? risk_command_read(c, file) : risk_command_operand(c, 0);

    if (text_equal(program, ANY_TEXT) || !risk_scan_spend(c->scan, strlen(program)) ||
        awk_escapes(program))
        flag_escape(c);
    if (risk_command_option(c, "-i"))
        write_each(c, 1);
}

void risk_files_sqlite(struct risk_command *c)
{
    const char *script =
        risk_scan_join(c->scan, risk_scan_line(c->scan, c->args), " ", c->input ? c->input : "");

    if (strstr(script, ".shell ") || strstr(script, ".system ") || strstr(script, ".load "))
        flag_escape(c);
    risk_files_write_first(c);
}

void risk_files_tar(struct risk_command *c)
{
    const char *archive = risk_command_option(c, "-f --file"), *letters = "";

    /* In the old style, the first word is options without a dash. */
    if (c->args.count && c->args.items[0][0] != '-') {
        letters = c->args.items[0];
        archive = strchr(letters, 'f') ? risk_command_operand(c, 1) : archive;
    }
    if (strchr(letters, 'x') || risk_command_option(c, "-x --extract --get"))
        risk_files_write_here(c);
    else if (archive && (strpbrk(letters, "cru") || risk_command_option(c, "-c -r -u --create")))
        risk_path_write(c->scan, archive);
}

void risk_files_unzip(struct risk_command *c)
{
    if (!risk_command_option(c, "-d -l -t -p -v -Z"))
        risk_path_write(c->scan, ".");
}

void risk_files_compress(struct risk_command *c)
{
    if (!risk_command_option(c, "-c --stdout -l --list -t --test"))
        write_each(c, 0);
}

void risk_files_rsync(struct risk_command *c)
{
    const char *target = last_operand(c);

    for (size_t i = 0; i < c->operands.count; i++)
        if (c->operands.items[i][strcspn(c->operands.items[i], ":/")] == ':')
            risk_reason_add(c->scan, RISK_NETWORK, "connects to", c->operands.items[i]);
    if (risk_command_option(c, "--delete --delete-before --delete-after --delete-during "
                               "--delete-excluded --remove-source-files"))
        risk_reason_add(c->scan, RISK_DELETE, "deletes files as it copies", NULL);
    risk_path_write(c->scan, target);
}

/* curl and wget. A server in the sandbox itself is not the network. */
void risk_files_fetch(struct risk_command *c)
{
    bool local = c->operands.count &&
                 !risk_command_option(c, "-x --proxy -K --config --url --resolve --connect-to "
                                         "--input-file");

    for (size_t i = 0; i < c->operands.count; i++)
        local = local && risk_path_is_loopback(c->operands.items[i]);
    if (!local)
        risk_reason_add(c->scan, RISK_NETWORK, "uses the network", NULL);
    if (text_equal(c->name, "wget") ? !risk_command_option(c, "-O -P --output-document --spider")
                                    : risk_command_option(c, "-O --remote-name") != NULL)
        risk_path_write(c->scan, ".");
}
