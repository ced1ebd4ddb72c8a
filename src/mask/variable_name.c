#include "alcove/mask/variable_name.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "alcove/base/scope.h"

/*
 * Patterns are narrow where services share a prefix with a runtime: NODE_OPTIONS is reserved, and
 * NODE_AUTH_TOKEN is a key.
 */
/* clang-format off */
static const char *const reserved[] = {
    /* Who and where a process is. */
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "OLDPWD", "TMP", "TEMP", "TMPDIR", "XDG_*",
    "LANG", "LANGUAGE", "LC_*", "TERM", "TERMINFO*", "DISPLAY", "ALCOVE_*", "_",
    /* The loader and the C library. */
    "LD_*", "DYLD_*", "GLIBC_*", "MALLOC_*", "GCONV_PATH", "LOCPATH", "NLSPATH", "TZDIR",
    "HOSTALIASES", "LOCALDOMAIN", "RES_OPTIONS", "RESOLV_*",
    /* Shells, and the programs that others start. */
    "BASH*", "ENV", "IFS", "CDPATH", "GLOBIGNORE", "SHELLOPTS", "PS[0-4]", "PROMPT_COMMAND",
    "ZDOTDIR", "EDITOR", "VISUAL", "*PAGER", "BROWSER", "LESSOPEN", "LESSCLOSE", "*_ASKPASS",
    "SUDO_*", "SSH_AUTH_SOCK", "TAR_OPTIONS",
    /* Interpreters. */
    "PYTHON[!A]*", "PYTHONASYNCIODEBUG", "VIRTUAL_ENV", "MPLBACKEND", "MPLCONFIGDIR",
    "NODE_OPTIONS", "NODE_PATH", "NODE_REPL_*", "NODE_PRESERVE_*", "NODE_COMPILE_CACHE",
    "PERL5*", "PERLLIB", "RUBYLIB", "RUBYOPT", "GEM_HOME", "GEM_PATH", "LUA_*", "PHPRC",
    "PHP_INI_*", "CLASSPATH", "JAVA_HOME", "*JAVA_OPTIONS", "JAVA_TOOL_OPTIONS",
    "DOTNET_STARTUP_HOOKS",
    /* Package managers and compilers. */
    "PIP_*", "UV_*", "CONDA_*", "NPM_CONFIG_*", "YARN_*", "APT_CONFIG", "CC", "CXX", "CFLAGS",
    "LDFLAGS", "MAKEFLAGS", "GOFLAGS", "GOPROXY", "GOROOT", "GOPATH", "RUSTC*", "RUSTFLAGS",
    /* git runs the commands that these name. */
    "GIT_CONFIG*", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_EXEC_PATH", "GIT_DIR", "GIT_WORK_TREE",
    "GIT_TEMPLATE_DIR", "GIT_*EDITOR", "GIT_EXTERNAL_DIFF", "GIT_PROXY_COMMAND",
    "GIT_ALLOW_PROTOCOL",
    /* Where traffic goes, and whom it trusts. */
    "HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_*",
    "SSLKEYLOGFILE", "OPENSSL_*", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "NODE_TLS_*", "GIT_SSL_*",
    "CURL_HOME", "WGETRC",
};
/* clang-format on */

bool variable_name_well_formed(const char *name)
{
    size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");

    return length && length <= VARIABLE_NAME_MAX && !name[length] && !isdigit((unsigned char)*name);
}

bool variable_name_is_reserved(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (fnmatch(reserved[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

int variable_name_check_key(const char *field, const char *name, struct error *err)
{
    if (!variable_name_well_formed(name))
        return error_field(err, field,
                           "must be a variable's name: up to %d letters, digits and \"_\", and no "
                           "digit first",
                           VARIABLE_NAME_MAX);
    if (variable_name_is_reserved(name))
        return error_field(err, field, "can't be %s, which steers how programs run", name);
    return 0;
}
