/* What each known program does. One that is not here is not understood. */
#include "alcove/base/scope.h"
#include "risk/commands/risk_command.h"

#define FETCHES (RISK_INSTALL | RISK_NETWORK)
#define RISKS(what, reason) .kinds = (what), .why = (reason)

#define PIP "pip pipx uv poetry pdm conda mamba micromamba"
#define NPM "npm yarn pnpm bun"
#define APT "apt apt-get aptitude apk dnf yum zypper brew snap"
#define OTHER_MANAGERS "gem cargo go composer cpan cpanm luarocks tlmgr playwright spacy"

static const struct risk_tool tools[] = {
    /* The shell's own state, and output that later commands may use. */
    {"cd pushd popd", .handler = risk_builtin_cd},
    {"echo", .handler = risk_builtin_echo, .wraps = true},
    {"cat", .handler = risk_builtin_cat},
    {"ls", .handler = risk_builtin_ls},
    {"printf", risk_builtin_printf, .valued = "-v", .wraps = true},
    {"export local declare readonly typeset", .handler = risk_builtin_declare},
    {"read unset mapfile readarray getopts let", risk_builtin_read, .valued = "-p -d -n -u"},
    {"set", risk_builtin_set, .valued = "-o", .wraps = true},
    {"shift", .handler = risk_builtin_shift},
    {"eval", .handler = risk_builtin_eval},
    {"source .", risk_builtin_source, .wraps = true},
    {"trap", .handler = risk_builtin_trap},
    {"pwd", .handler = risk_builtin_pwd},
    {"basename date seq whoami uuidgen nproc wc uname hostname", .handler = risk_builtin_name},
    {"dirname", .handler = risk_builtin_dirname},
    {"realpath", .handler = risk_builtin_realpath},
    {"mktemp", risk_builtin_mktemp, .writes = "-p --tmpdir"},
    {"grep egrep fgrep head tail tac uniq", .handler = risk_builtin_filter},
    {"sort shuf", risk_builtin_filter, .valued = "-k -t", .writes = "-o --output"},
    {": true false test [ exit return break continue sleep wait shopt umask ulimit hash disown "
     "unalias deactivate kill pkill killall sync",
     .handler = risk_builtin_silent},

    /* These only read and print. */
    {.names = "cut tr paste join comm diff cmp sdiff nl od xxd hexdump strings rev fold fmt column "
              "expand unexpand pr less more file stat du df tree readlink which whereis type id "
              "groups printenv locale arch free uptime ps pgrep top lsof lscpu lsblk ss netstat "
              "jobs history help man tty tput clear cal bc dc expr factor numfmt yes base64 base32 "
              "md5sum sha1sum sha256sum sha512sum b2sum cksum zcat bzcat xzcat zgrep zipinfo rg jq "
              "yq envsubst getconf lsb_release ldd nm objdump readelf fc-list fc-match pdfinfo "
              "pdffonts identify ffprobe mediainfo exiftool csvcut csvlook csvstat csvgrep csvjson "
              "csvsort csvjoin in2csv datamash antiword catdoc markitdown shellcheck flake8 "
              "pyflakes pylint mypy dpkg-query apt-cache"},

    /* These change the files that they are given. */
    {"rm rmdir unlink rimraf", .handler = risk_files_remove},
    {"shred", risk_files_remove, .valued = "-n -s"},
    {"mkdir touch mkfifo truncate fallocate dos2unix unix2dos mogrify optipng black isort prettier "
     "venv virtualenv",
     risk_files_write, .valued = "-m -d -t -r -s -l -resize -format"},
    {"chmod chown chgrp", .handler = risk_files_attributes},
    {"cp ln install", risk_files_copy, .valued = "-m -o -g -S", .writes = "-t --target-directory"},
    {"mv", risk_files_move, .writes = "-t --target-directory"},
    {"tee", .handler = risk_files_tee},
    {"dd", .handler = risk_files_dd},
    {"sed", risk_files_sed, .valued = "-e --expression -f --file"},
    {"awk gawk mawk", risk_files_awk, .valued = "-F -v -f -i", .wraps = true},
    {"find", .handler = risk_find},
    {"sqlite3", risk_files_sqlite, .valued = "-separator -cmd"},
    {"tar", risk_files_tar, .valued = "-f --file -C --directory -T -X -I --exclude"},
    {"unzip", risk_files_unzip, .writes = "-d"},
    {"zip", .handler = risk_files_write_first},
    {"gzip gunzip bzip2 bunzip2 xz unxz zstd", risk_files_compress, .writes = "-o"},
    {"rsync", risk_files_rsync, .valued = "-e --exclude --include"},
    {"patch", risk_files_write_here, .valued = "-p -i", .writes = "-d -o"},
    {"ffmpeg", risk_files_convert, .valued = "-i"},
    {"convert magick montage sox gs qpdf pdftk pdftotext pdftoppm pdftocairo pdftohtml pdfimages "
     "pdfunite pdfseparate tesseract ocrmypdf wkhtmltopdf weasyprint split csplit 7z 7za",
     .handler = risk_files_convert},
    {"pandoc libreoffice soffice dot neato rsvg-convert inkscape img2pdf iconv xmllint pdflatex "
     "xelatex lualatex gcc g++ cc c++ clang rustc javac tsc",
     risk_files_read_urls, .writes = "-o --output --outdir -output-directory"},
    {"openssl", .writes = "-out -keyout"},

    /* These run another program, which is judged in their place. */
    {"sudo doas", risk_wrapper_env, .valued = "-u -g -p -D --user --group --chdir", .wraps = true},
    {"env", risk_wrapper_env, .valued = "-u -C -S --unset --chdir", .wraps = true},
    {"nohup setsid command builtin busybox unbuffer", risk_wrapper_plain, .wraps = true},
    {"exec nice ionice stdbuf", risk_wrapper_plain, .valued = "-a -n -c -i -o -e", .wraps = true},
    {"time strace", risk_wrapper_plain, .valued = "-f -e", .writes = "-o", .wraps = true},
    {"xvfb-run", risk_wrapper_plain, .valued = "-s -n", .wraps = true},
    {"timeout flock taskset", risk_wrapper_second, .valued = "-s -k -w --signal --kill-after",
     .wraps = true},
    {"xargs", risk_wrapper_xargs, .valued = "-I -n -P -d -L -s -E -a", .wraps = true},
    {"su runuser", risk_wrapper_line, .valued = "-c --command -s"},
    {"watch", risk_wrapper_line, .valued = "-n", .wraps = true},
    {"sh bash dash zsh ksh ash", risk_wrapper_shell, .valued = "-o -O", .wraps = true},
    {"python pypy ipython", risk_wrapper_python, .valued = "-c -m -W -X", .wraps = true},
    {"node nodejs", risk_wrapper_node,
     .valued = "-e --eval -p --print -pe -r --require --import --input-type", .wraps = true},

    /* The network. */
    {"curl", risk_files_fetch,
     .valued = "-X -H -d -F -u -A -b -e -w -m -T -x -K --request --header --data --data-raw --json "
               "--data-binary --data-urlencode --form --user --max-time --connect-timeout --retry "
               "--write-out",
     .writes = "-o --output --output-dir -D -c"},
    {"wget", risk_files_fetch, .valued = "-T -t -U --header",
     .writes = "-O -P -o --output-document --directory-prefix"},
    {"ssh scp sftp ftp lftp telnet nc ncat netcat socat ping ping6 traceroute tracepath mtr dig "
     "nslookup host whois nmap aria2c http https httpie lynx w3m links yt-dlp youtube-dl gdown "
     "sendmail mail rclone svn",
     RISKS(RISK_NETWORK, "uses the network")},
    {"aws gcloud gsutil az gh kubectl helm docker kaggle huggingface-cli hf twine psql mysql "
     "mongosh redis-cli",
     RISKS(RISK_NETWORK, "talks to a service over the network")},

    /* For these, the verbs below have the subcommands that are known. */
    {"git", RISKS(RISK_UNKNOWN, "is a git command that is not known"), .valued = "-C -c"},
    {PIP " " NPM " " APT " " OTHER_MANAGERS " dpkg",
     RISKS(RISK_UNKNOWN, "may run a package's or a project's own code"),
     .valued = "-o --prefix --cwd --index-url --proxy"},
    {"npx uvx bunx", RISKS(FETCHES, "may download a package and run it")},
    {"easy_install", RISKS(FETCHES, "downloads and installs packages")},
    {"ensurepip", RISKS(RISK_INSTALL, "installs pip")},

    /* Known, but not analysed. */
    {"make cmake ninja mvn gradle pytest tox jest jupyter streamlit uvicorn gunicorn flask",
     RISKS(RISK_UNKNOWN, "runs a project's own code, which can't be read beforehand")},
    {"perl ruby php lua R Rscript java julia deno gnuplot parallel",
     RISKS(RISK_UNKNOWN, "runs code in a language that is not analysed")},
    {"alias", RISKS(RISK_UNKNOWN, "changes what a later command means")},
    {"useradd userdel usermod groupadd adduser passwd chpasswd crontab systemctl service mount "
     "umount sysctl ldconfig locale-gen update-alternatives update-ca-certificates fc-cache mkfs "
     "mkfs.ext4 fdisk",
     RISKS(RISK_WRITE, "changes the system beyond /workspace")},
};

#define HARMLESS .kinds = 0

/* The first row that fits decides. */
static const struct risk_verb verbs[] = {
    {"command", "-v -V", HARMLESS},
    {"python pypy node nodejs", "-V --version -h --help", HARMLESS},
    {"node nodejs", "-v -c --check", HARMLESS},
    {"crontab", "-l", HARMLESS},
    {"openssl", "s_client s_time ocsp", RISKS(RISK_NETWORK, "uses the network")},
    {"tar", "--remove-files", RISKS(RISK_DELETE, "deletes what it packs"), risk_files_tar},
    {"tar", "--to-command --checkpoint-action", RISKS(RISK_UNKNOWN, "runs other commands")},
    {"zip", "-m --move", RISKS(RISK_DELETE, "deletes what it packs"), risk_files_write_first},

    {"git", "clone fetch pull push ls-remote submodule lfs remote:update remote:show remote:prune",
     RISKS(RISK_NETWORK, "talks to a remote repository")},
    {"git", "clean rm restore --hard", RISKS(RISK_DELETE, "deletes files or changes to them")},
    {"git",
     "status log diff show blame grep ls-files ls-tree rev-parse rev-list describe shortlog "
     "cat-file reflog --list --get",
     HARMLESS},
    {"git", "--global --system", RISKS(RISK_WRITE, "changes settings beyond /workspace")},
    {"git",
     "init add commit checkout switch branch merge rebase tag stash reset revert mv apply "
     "cherry-pick config remote archive format-patch",
     .handler = risk_files_write_here},

    {"uv", "pip", .handler = risk_wrapper_plain},
    {"yarn", "--version -v", HARMLESS},
    {"yarn", ":", RISKS(FETCHES, "downloads and installs packages")},
    {"spacy", "download", RISKS(RISK_NETWORK, "downloads a model")},
    {PIP " " NPM, "--no-index --offline", RISKS(RISK_INSTALL, "installs packages")},
    {PIP " " NPM " " APT, "--outdated outdated", RISKS(RISK_NETWORK, "asks a package registry")},
    {PIP " " NPM " " APT " " OTHER_MANAGERS,
     "install i in ci add get reinstall upgrade dist-upgrade full-upgrade build-dep sync create "
     "require dlx exec",
     RISKS(FETCHES, "downloads and installs packages")},
    {"uv", "tool run", RISKS(FETCHES, "may download and install packages")},
    {APT, "update source", RISKS(RISK_NETWORK, "downloads from a package registry")},
    {PIP " " NPM " " OTHER_MANAGERS, "update up", RISKS(FETCHES, "downloads and updates packages")},
    {PIP " " NPM " " APT, "uninstall remove rm purge autoremove prune clean del",
     RISKS(RISK_DELETE, "removes packages")},
    {PIP " " NPM, "download wheel index search view info audit publish lock login",
     RISKS(RISK_NETWORK, "talks to a package registry")},
    {PIP " " NPM " " APT " " OTHER_MANAGERS,
     "list ls show freeze check search policy root version help -V -v", HARMLESS},
    {NPM " uv", "init venv", .handler = risk_files_write_here},
    {"dpkg", "-i --install", RISKS(RISK_INSTALL, "installs a package")},
    {"dpkg", "-r -P --remove --purge", RISKS(RISK_DELETE, "removes packages")},
    {"dpkg", "-l -L -s -S --list --status --get-selections --print-architecture", HARMLESS},
};

const struct risk_tool *risk_catalog_tool(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (risk_scan_listed(tools[i].names, name))
            return &tools[i];
    return NULL;
}

const struct risk_verb *risk_catalog_verb(const struct risk_command *command)
{
    const char *subcommand = risk_command_operand(command, 0);
    const char *both =
        risk_scan_join(command->scan, subcommand, ":", risk_command_operand(command, 1));

    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (risk_scan_listed(verbs[i].names, command->name) &&
            (risk_scan_listed(verbs[i].when, subcommand) || risk_scan_listed(verbs[i].when, both) ||
             risk_command_option(command, verbs[i].when)))
            return &verbs[i];
    return NULL;
}
