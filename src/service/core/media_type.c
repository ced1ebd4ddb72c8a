#include "alcove/service/core/media_type.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/scope.h"

#define OFFICE "application/vnd.openxmlformats-officedocument."
#define OPEN_DOCUMENT "application/vnd.oasis.opendocument."

/* clang-format off */
static const struct {
    const char *ending, *type;
} types[] = {
    {"png", "image/png"}, {"jpg", "image/jpeg"}, {"jpeg", "image/jpeg"}, {"gif", "image/gif"},
    {"webp", "image/webp"}, {"svg", "image/svg+xml"}, {"bmp", "image/bmp"}, {"avif", "image/avif"},
    {"tif", "image/tiff"}, {"tiff", "image/tiff"}, {"ico", "image/vnd.microsoft.icon"},

    {"pdf", "application/pdf"}, {"rtf", "application/rtf"}, {"epub", "application/epub+zip"},
    {"docx", OFFICE "wordprocessingml.document"}, {"doc", "application/msword"},
    {"xlsx", OFFICE "spreadsheetml.sheet"}, {"xls", "application/vnd.ms-excel"},
    {"xlsm", "application/vnd.ms-excel.sheet.macroEnabled.12"},
    {"pptx", OFFICE "presentationml.presentation"}, {"ppt", "application/vnd.ms-powerpoint"},
    {"odt", OPEN_DOCUMENT "text"}, {"ods", OPEN_DOCUMENT "spreadsheet"},
    {"odp", OPEN_DOCUMENT "presentation"},

    {"txt", "text/plain"}, {"log", "text/plain"}, {"md", "text/markdown"}, {"csv", "text/csv"},
    {"tsv", "text/tab-separated-values"}, {"html", "text/html"}, {"htm", "text/html"},
    {"css", "text/css"}, {"js", "text/javascript"}, {"mjs", "text/javascript"},
    {"py", "text/x-python"}, {"sh", "application/x-sh"}, {"sql", "application/sql"},
    {"tex", "application/x-tex"}, {"ics", "text/calendar"}, {"vcf", "text/vcard"},
    {"eml", "message/rfc822"},

    {"json", "application/json"}, {"jsonl", "application/jsonl"}, {"xml", "application/xml"},
    {"yaml", "application/yaml"}, {"yml", "application/yaml"}, {"toml", "application/toml"},
    {"geojson", "application/geo+json"}, {"ipynb", "application/x-ipynb+json"},
    {"parquet", "application/vnd.apache.parquet"}, {"sqlite", "application/vnd.sqlite3"},

    {"zip", "application/zip"}, {"gz", "application/gzip"}, {"tgz", "application/gzip"},
    {"tar", "application/x-tar"}, {"zst", "application/zstd"}, {"xz", "application/x-xz"},

    {"mp3", "audio/mpeg"}, {"wav", "audio/wav"}, {"ogg", "audio/ogg"}, {"flac", "audio/flac"},
    {"mp4", "video/mp4"}, {"webm", "video/webm"}, {"mov", "video/quicktime"},
};
/* clang-format on */

const char *media_type_of(const char *name)
{
    const char *dot = strrchr(name, '.');

    for (size_t i = 0; dot && i < COUNT_OF(types); i++)
        if (strcasecmp(dot + 1, types[i].ending) == 0)
            return types[i].type;
    return "application/octet-stream";
}
