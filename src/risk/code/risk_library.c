/*
 * What the known modules of Python and Node do. Importing a module that is not here is not
 * understood; a function of a known module that is not here is taken to be harmless.
 */
#include <string.h>

#include "alcove/base/scope.h"
#include "risk/code/risk_code.h"

/* The first row of each table of modules: any call into these uses the network. */
#define NETWORK_MODULES RISK_NETWORK, "uses the network"

static const struct risk_module python_modules[] = {
    {"requests httpx aiohttp urllib3 urllib.request urllib2 http.client socket ftplib smtplib "
     "imaplib poplib telnetlib xmlrpc.client webbrowser websocket websockets pycurl paramiko "
     "fabric grpc boto3 botocore google.cloud googleapiclient azure openai anthropic "
     "huggingface_hub "
     "yfinance pandas_datareader wikipedia tweepy praw geopy gdown wget kaggle yt_dlp pytube "
     "selenium scrapy feedparser dns psycopg2 psycopg pymysql mysql pymongo redis elasticsearch "
     "slack_sdk gtts googletrans deep_translator",
     NETWORK_MODULES},
    {"pip ensurepip micropip", RISK_INSTALL | RISK_NETWORK, "may download and install packages"},
    {"ctypes cffi", RISK_UNKNOWN, "calls native code, which can't be followed"},
    {"runpy code pexpect sh plumbum IPython.core", RISK_UNKNOWN,
     "runs other code in a way that is not followed"},
    /* The standard library. */
    {.names =
         "__future__ abc argparse array ast asyncio atexit base64 binascii bisect builtins bz2 "
         "cProfile calendar cmath codecs collections colorsys concurrent configparser "
         "contextlib contextvars copy csv dataclasses datetime decimal difflib dis doctest "
         "email enum errno faulthandler fcntl filecmp fileinput fnmatch fractions functools gc "
         "getopt getpass gettext glob graphlib gzip hashlib heapq hmac html http imghdr "
         "importlib inspect io ipaddress itertools json keyword linecache locale logging lzma "
         "mailbox math mimetypes mmap multiprocessing numbers operator os pathlib pickle "
         "pkgutil platform plistlib pprint pstats pwd grp queue quopri random re resource "
         "sched secrets select selectors shelve shlex shutil signal site socketserver sqlite3 "
         "ssl stat statistics string struct subprocess sys sysconfig tarfile tempfile textwrap "
         "threading time timeit token tokenize tomllib traceback tracemalloc types typing "
         "unicodedata unittest urllib uuid venv warnings wave weakref xml zipfile zlib "
         "zoneinfo"},
    /* Data, charts, documents and media. */
    {.names =
         "numpy pandas polars pyarrow scipy sklearn statsmodels sympy mpmath numba networkx "
         "xarray h5py duckdb sqlalchemy xgboost lightgbm torch tensorflow keras joblib "
         "matplotlib mpl_toolkits pylab seaborn plotly altair bokeh graphviz wordcloud folium "
         "geopandas shapely pyproj openpyxl xlsxwriter xlrd xlwt odf docx pptx reportlab fpdf "
         "pypdf PyPDF2 pdfplumber pdfminer fitz pymupdf pikepdf pdf2image camelot tabula "
         "weasyprint markdown markitdown mammoth jinja2 bs4 lxml html5lib defusedxml yaml toml "
         "tomli PIL cv2 skimage imageio pytesseract qrcode cairosvg svgwrite moviepy pydub "
         "librosa soundfile nltk spacy jieba textblob regex rapidfuzz unidecode chardet "
         "charset_normalizer dateutil pytz babel tabulate prettytable tqdm rich colorama click "
         "pydantic attr jsonschema typing_extensions packaging pkg_resources dotenv psutil "
         "faker pulp ortools cvxpy cryptography pytest IPython flask fastapi uvicorn"},
};

static const struct risk_module node_modules[] = {
    {"http https http2 net tls dgram dns axios node-fetch undici got superagent request ws "
     "socket.io-client nodemailer puppeteer openai aws-sdk pg mysql mysql2 mongodb mongoose redis "
     "ioredis ssh2",
     NETWORK_MODULES},
    {"vm worker_threads cluster shelljs execa zx ffi-napi", RISK_UNKNOWN,
     "runs other code in a way that is not followed"},
    {.names = "assert async_hooks buffer child_process console crypto events fs module os path "
              "perf_hooks process querystring readline stream string_decoder test timers tty url "
              "util v8 zlib"},
    {.names = "lodash underscore dayjs moment date-fns luxon uuid chalk yargs commander zod ajv "
              "mathjs d3 csv csv-parse csv-parser csv-stringify csv-writer papaparse xlsx exceljs "
              "docx mammoth pptxgenjs pdfkit pdf-lib pdf-parse sharp jimp canvas chart.js marked "
              "markdown-it cheerio jsdom handlebars ejs js-yaml yaml xml2js fast-xml-parser jszip "
              "adm-zip archiver glob rimraf dotenv qrcode express react react-dom react-icons "
              "typescript"},
};

#define FLAGS(what, why) USE_FLAG, .kinds = (what), .text = (why)
#define DOWNLOADS FLAGS(RISK_NETWORK, "downloads data")
#define SELF .at = RISK_RECEIVER

/* The first row that fits decides, so methods of anything come last. */
static const struct risk_function python_functions[] = {
    {"", "open", .use = USE_OPEN},
    {"", "eval exec", .use = USE_EVAL},
    {"", "__import__", .use = USE_IMPORT},
    {"", "getattr", .use = USE_MEMBER},
    {"", "str", .use = USE_SAME},
    {"", "get_ipython", USE_SYMBOL, .text = "os"},
    {"importlib", "import_module", .use = USE_IMPORT},

    {"os", "system popen", .use = USE_SHELL},
    {"os", "execl execlp execv execvp execve execvpe posix_spawn posix_spawnp", .use = USE_SPAWN},
    {"os", "spawnl spawnlp spawnv spawnvp", USE_SPAWN, .at = 1},
    {"subprocess", "run call check_call check_output Popen getoutput getstatusoutput",
     .use = USE_SHELL},
    {"asyncio", "create_subprocess_shell", .use = USE_SHELL},
    {"asyncio", "create_subprocess_exec", FLAGS(RISK_UNKNOWN, "runs a program")},
    {"pty", "spawn", .use = USE_SHELL},

    {"os", "remove unlink rmdir removedirs", .use = USE_DELETE},
    {"shutil", "rmtree", .use = USE_DELETE_TREE},
    {"os", "mkdir makedirs mkfifo chmod chown truncate utime", .use = USE_WRITE},
    {"os", "symlink link", USE_WRITE, .at = 1},
    {"os", "rename renames replace", .use = USE_MOVE},
    {"os", "chdir", .use = USE_CHDIR},
    {"shutil", "move", .use = USE_MOVE},
    {"shutil", "copy copy2 copyfile copytree unpack_archive", USE_WRITE, .at = 1},
    {"shutil", "make_archive chown", .use = USE_WRITE},
    {"logging", "basicConfig", .use = USE_WRITE},
    {"sqlite3", "connect", .use = USE_WRITE},
    {"joblib", "dump", USE_WRITE, .at = 1},
    {"torch", "save", USE_WRITE, .at = 1},
    {RISK_PATH, "rename replace", USE_MOVE, SELF},
    {RISK_PATH, "open", USE_OPEN, SELF},
    {RISK_PATH, "chmod", USE_WRITE, SELF},

    {"asyncio", "open_connection", .use = USE_FETCH},
    {"socket", "gethostname inet_aton inet_ntoa htons ntohs", .use = USE_SERVE},
    {"nltk", "download", DOWNLOADS},
    {"spacy.cli", "download", DOWNLOADS},
    {"seaborn", "load_dataset", DOWNLOADS},
    {"sns", "load_dataset", DOWNLOADS},
    {"sklearn.datasets", "fetch_openml fetch_california_housing fetch_20newsgroups", DOWNLOADS},
    {"torch.hub", "load", DOWNLOADS},

    {"pathlib", "Path PosixPath PurePath", USE_JOIN, .gives_path = true},
    {RISK_PATH, "joinpath", USE_JOIN, SELF, .gives_path = true},
    {RISK_PATH, "resolve absolute expanduser", USE_ABSOLUTE, SELF, .gives_path = true},
    {RISK_PATH, "as_posix with_suffix", USE_SAME, SELF},
    {RISK_PATH, "home", USE_CONSTANT, .text = "~", .gives_path = true},
    {RISK_PATH, "cwd", USE_CONSTANT, .text = ".", .gives_path = true},
    {"os", "getcwd", USE_CONSTANT, .text = "."},
    {"os", "listdir", .use = USE_LIST},
    {RISK_PATH, "iterdir", USE_LIST, SELF, .gives_path = true},
    {"glob", "glob iglob", .use = USE_SAME},
    {"os", "getenv", .use = USE_VARIABLE},
    {"os.environ", "get", .use = USE_VARIABLE},
    {"os.path", "join normpath", .use = USE_JOIN},
    {"os.path", "abspath realpath expanduser", .use = USE_ABSOLUTE},
    {"os.path", "dirname", .use = USE_PARENT},
    {"os.path", "basename", USE_CONSTANT, .text = ANY_NAME},
    {"tempfile", "gettempdir", USE_CONSTANT, .text = "/tmp"},
    {"tempfile", "mkdtemp mktemp TemporaryDirectory NamedTemporaryFile", .use = USE_TEMPORARY},
    {"shlex", "split", .use = USE_SPLIT},
    {"shlex", "quote", .use = USE_SAME},
    {RISK_STRING, "format", USE_FORMAT, SELF},
    {RISK_STRING, "split", USE_SPLIT, SELF},
    {RISK_STRING, "join", USE_JOIN_WORDS, SELF},
    {RISK_STRING, "strip encode", USE_SAME, SELF},

    {"*", "unlink rmdir", USE_DELETE, SELF},
    {"*", "write_text write_bytes mkdir touch symlink_to", USE_WRITE, SELF},
    {"*", "open ZipFile TarFile File", .use = USE_OPEN},
    {"*",
     "save savefig savez savez_compressed savetxt imsave imwrite output export extractall tofile "
     "to_csv to_excel to_json to_parquet to_pickle to_html to_markdown to_feather to_hdf to_latex "
     "to_xml to_file to_netcdf write_csv write_parquet write_excel write_html write_image "
     "write_pdf ExcelWriter Workbook Canvas SimpleDocTemplate FileHandler",
     .use = USE_WRITE},
    {"*",
     "read_csv read_table read_excel read_json read_html read_xml read_parquet read_file scan_csv "
     "loadtxt genfromtxt imread create_engine",
     .use = USE_READ},
    {"*", "write", .use = USE_MAYBE_WRITE},
    {"*", "from_pretrained", DOWNLOADS},
    {"*", "exec_module", FLAGS(RISK_UNKNOWN, "runs code that can't be read beforehand")},
};

/* Names have lost their "Sync", and fs.promises is fs. */
static const struct risk_function node_functions[] = {
    {"", "require import", .use = USE_IMPORT},
    {"", "eval", .use = USE_EVAL},
    {"", "Function", FLAGS(RISK_UNKNOWN, "runs code that is put together as it runs")},
    {"", "fetch WebSocket XMLHttpRequest EventSource", .use = USE_FETCH},
    {"", "String", .use = USE_SAME},
    {"process", "binding dlopen", FLAGS(RISK_UNKNOWN, "calls native code")},
    {"process", "chdir", .use = USE_CHDIR},

    {"child_process", "exec", .use = USE_SHELL},
    {"child_process", "spawn execFile", .use = USE_SPAWN},
    {"child_process", "fork", FLAGS(RISK_UNKNOWN, "runs a file that can't be read beforehand")},

    {"fs", "rm rmdir unlink", .use = USE_DELETE},
    {"fs", "remove emptyDir", .use = USE_DELETE_TREE},
    {"", "rimraf", .use = USE_DELETE_TREE},
    {"rimraf", "rimraf sync", .use = USE_DELETE_TREE},
    {"fs",
     "writeFile appendFile createWriteStream mkdir truncate chmod chown utimes outputFile "
     "writeJson ensureDir",
     .use = USE_WRITE},
    {"fs", "copyFile cp copy symlink link", USE_WRITE, .at = 1},
    {"fs", "rename move", .use = USE_MOVE},
    {"fs", "open", .use = USE_OPEN},
    {"xlsx", "writeFile", USE_WRITE, .at = 1},
    {"http", "createServer", .use = USE_SERVE},
    {"net", "createServer isIP isIPv4 isIPv6", .use = USE_SERVE},

    {"path", "join normalize", .use = USE_JOIN},
    {"path", "resolve", .use = USE_JOIN},
    {"path", "dirname", .use = USE_PARENT},
    {"path", "basename", USE_CONSTANT, .text = ANY_NAME},
    {"process", "cwd", USE_CONSTANT, .text = "."},
    {"os", "homedir", USE_CONSTANT, .text = "~"},
    {"os", "tmpdir", USE_CONSTANT, .text = "/tmp"},
    {"fs", "mkdtemp", .use = USE_TEMPORARY},
    {"util", "promisify", .use = USE_SAME},
    {"module", "createRequire", USE_SYMBOL, .text = "require"},

    {"*", "writeFile toFile writeZip extractAllTo", .use = USE_WRITE},
    {"*", "unlink rmdir rm", .use = USE_DELETE},
};

static bool owns(const struct risk_function *function, const char *symbol, const char *name)
{
    size_t length = name == symbol ? 0 : (size_t)(name - 1 - symbol);

    if (function->owner[0] == '*')
        return length > 0;
    return (!length || *function->owner == *symbol) &&
           strncmp(function->owner, symbol, length) == 0 && !function->owner[length];
}

const struct risk_function *risk_library_function(bool python, const char *symbol)
{
    const struct risk_function *table = python ? python_functions : node_functions;
    size_t count = python ? COUNT_OF(python_functions) : COUNT_OF(node_functions);
    const char *dot = strrchr(symbol, '.'), *name = dot ? dot + 1 : symbol;

    for (size_t i = 0; i < count; i++)
        if (owns(&table[i], symbol, name) && risk_scan_listed(table[i].names, name))
            return &table[i];
    return NULL;
}

/* Whether the list has the name or one of its first two parts. */
static bool covers(const char *list, const char *name)
{
    char part[64];
    size_t length = 0;

    for (int i = 0; i < 2 && name[length]; i++) {
        length += 1 + strcspn(name + length + 1, "./");
        if (length >= sizeof(part))
            return false;
        *(char *)mempcpy(part, name, length) = '\0';
        if (risk_scan_listed(list, part))
            return true;
    }
    return false;
}

const struct risk_module *risk_library_module(bool python, const char *name)
{
    const struct risk_module *table = python ? python_modules : node_modules;
    size_t count = python ? COUNT_OF(python_modules) : COUNT_OF(node_modules);

    for (size_t i = 0; i < count; i++)
        if (covers(table[i].names, name))
            return &table[i];
    return NULL;
}

bool risk_library_is_network(bool python, const char *symbol)
{
    return covers((python ? python_modules : node_modules)->names, symbol);
}
